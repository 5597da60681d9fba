#include "allocator/cache.h"

/* Addresses matter only to break ties. Adopted ones are moved up by ADOPTED_BASE, so that new
 * segments can be put below them all, or above. */
#define ADOPTED_BASE ((uint64_t)1 << 63)
#define ABOVE_ADOPTED (ADOPTED_BASE + ((uint64_t)1 << 62))
#define RANGE_SIZE (2 * WO_CACHE_MOST)

wo_cache wo_cache_open(const wo_cache_settings *settings, uint64_t cap) {
    wo_cache cache = {.settings = *settings, .cap = WO_CACHE_MOST};
    if (cap) cache.cap = WO_MIN(cap, WO_CACHE_MOST);
    return cache;
}

void wo_cache_close(wo_cache *cache) {
    WO_FREE(cache->blocks);
    WO_FREE(cache->pools);
    wo_map_free(&cache->pool_numbers);
}

static wo_cache_block *block_at(const wo_cache *cache, uint32_t id) {
    return &cache->blocks.at[id];
}

static uint32_t pool_for(wo_cache *cache, uint32_t stream, bool small) {
    uint64_t *number = wo_map_slot(&cache->pool_numbers, 2 * (uint64_t)stream + small + 1);
    if (!*number) {
        WO_PUSH(cache->pools, (wo_cache_pool){.small = small});
        *number = cache->pools.len;
    }
    return (uint32_t)*number - 1;
}

static uint32_t *index_of(const wo_cache *cache, uint32_t id) {
    const wo_cache_block *block = block_at(cache, id);
    wo_cache_pool *pool = &cache->pools.at[block->pool];
    return block->state == WO_BLOCK_FREE ? &pool->free : &pool->unmapped;
}

static void unlist(wo_cache *cache, uint32_t id) {
    wo_index_remove(&cache->blocks, index_of(cache, id), id);
}

/* Gives an unlisted block a state, merges it with neighbours in that state, and lists the whole. */
static uint32_t settle(wo_cache *cache, uint32_t id, wo_block_state state) {
    uint32_t prev = block_at(cache, id)->prev, next = block_at(cache, id)->next;
    block_at(cache, id)->state = state;
    if (block_at(cache, next)->state == state) {
        unlist(cache, next);
        wo_cache_blocks_join(&cache->blocks, id);
    }
    if (block_at(cache, prev)->state == state) {
        unlist(cache, prev);
        wo_cache_blocks_join(&cache->blocks, prev);
        id = prev;
    }
    wo_index_insert(&cache->blocks, index_of(cache, id), id);
    return id;
}

/* Takes `size` bytes at `offset` out of a listed block. What is left on each side stays listed. */
static uint32_t carve(wo_cache *cache, uint32_t id, uint64_t offset, uint64_t size) {
    uint32_t *index = index_of(cache, id);
    wo_index_remove(&cache->blocks, index, id);
    if (offset) {
        uint32_t front = id;
        id = wo_cache_blocks_split(&cache->blocks, front, offset);
        wo_index_insert(&cache->blocks, index, front);
    }
    if (size < block_at(cache, id)->size)
        wo_index_insert(&cache->blocks, index, wo_cache_blocks_split(&cache->blocks, id, size));
    return id;
}

static uint32_t use(wo_cache *cache, uint32_t id, uint64_t offset, uint64_t size) {
    id = carve(cache, id, offset, size);
    block_at(cache, id)->state = WO_BLOCK_USED;
    cache->allocated += size;
    return id;
}

static uint64_t fresh_address(wo_cache *cache, uint64_t size) {
    cache->spanned += size;
    return cache->settings.oldest_first ? ABOVE_ADOPTED + cache->spanned - size
                                        : ADOPTED_BASE - cache->spanned;
}

static uint32_t add_segment(wo_cache *cache, uint32_t pool, uint64_t address, uint64_t size) {
    cache->reserved += size;
    wo_cache_block segment = {.address = address, .size = size, .pool = pool};
    return settle(cache, wo_cache_blocks_add(&cache->blocks, segment), WO_BLOCK_FREE);
}

static void add_range(wo_cache *cache, uint32_t pool, uint64_t address) {
    cache->pools.at[pool].has_range = true;
    cache->pools.at[pool].base = address;
    wo_cache_block range = {.address = address, .size = RANGE_SIZE, .pool = pool};
    settle(cache, wo_cache_blocks_add(&cache->blocks, range), WO_BLOCK_UNMAPPED);
}

/* Maps part of an unmapped block, and returns the free block that now includes it. */
static uint32_t map(wo_cache *cache, uint32_t id, uint64_t offset, uint64_t size) {
    cache->reserved += size;
    return settle(cache, carve(cache, id, offset, size), WO_BLOCK_FREE);
}

/* Gives the driver as much of a free block as it can take back, and returns how much that is. */
static uint64_t release(wo_cache *cache, uint32_t id) {
    const wo_cache_block block = *block_at(cache, id);
    const wo_cache_pool *pool = &cache->pools.at[block.pool];
    uint64_t size = 0;
    if (cache->settings.expandable) {
        uint64_t page = wo_page_size(&cache->settings, pool->small),
                 offset = block.address - pool->base;
        size = wo_whole_pages(offset, block.size, page);
        uint64_t lead = wo_round_up(offset, page) - offset;
        if (size) settle(cache, carve(cache, id, lead, size), WO_BLOCK_UNMAPPED);
    } else if (!block.prev && !block.next) {
        size = block.size;
        unlist(cache, id);
        wo_cache_blocks_drop(&cache->blocks, id);
    }
    cache->reserved -= size;
    return size;
}

void wo_cache_empty(wo_cache *cache) {
    WO_EACH (pool, cache->pools) {
        /* What a release leaves of a block is smaller than the block, so it is not met again. */
        uint32_t id = wo_index_first(&cache->blocks, pool->free, WO_SMALL_SEGMENT);
        while (id) {
            uint32_t next = wo_index_after(&cache->blocks, pool->free, id);
            release(cache, id);
            id = next;
        }
    }
}

/* The first resort under max_split_size: one oversize block that is large enough, or else the
 * largest ones until enough is freed. False if that was not enough. */
static bool release_oversize(wo_cache *cache, uint32_t pool, uint64_t size) {
    uint64_t limit = cache->settings.max_split_size;
    if (!limit || cache->settings.expandable) return false;
    const uint32_t *index = &cache->pools.at[pool].free;
    uint64_t wanted = WO_MAX(size, limit);
    uint32_t id = wo_index_first(&cache->blocks, *index, wanted);
    if (id) return release(cache, id);
    for (uint64_t freed = 0; freed < wanted;) {
        id = wo_index_last(&cache->blocks, *index);
        uint64_t more = id && block_at(cache, id)->size >= limit ? release(cache, id) : 0;
        if (!more) return false;
        freed += more;
    }
    return true;
}

/* A free block's size with the unmapped space after it, into which it could grow. */
static uint64_t extended_size(const wo_cache *cache, uint32_t id) {
    const wo_cache_block *block = block_at(cache, id), *next = block_at(cache, block->next);
    return block->size + (next->state == WO_BLOCK_UNMAPPED ? next->size : 0);
}

static uint32_t best_fit(const wo_cache *cache, uint32_t pool, uint64_t size) {
    uint32_t index = cache->pools.at[pool].free;
    uint32_t id = wo_index_first(&cache->blocks, index, size);
    if (!id) return 0;
    while (cache->settings.expandable && extended_size(cache, id) > block_at(cache, id)->size) {
        uint32_t next = wo_index_after(&cache->blocks, index, id);
        if (!next || extended_size(cache, next) >= extended_size(cache, id)) break;
        id = next;
    }
    return wo_block_may_serve(&cache->settings, block_at(cache, id)->size, size) ? id : 0;
}

/* The pages, in bytes, that must be mapped for the run of unused blocks from `id` to hold `size`.
 * UINT64_MAX if the run is too short. */
static uint64_t missing_pages(const wo_cache *cache, uint32_t id, uint64_t size, uint64_t page) {
    uint64_t have = 0, missing = 0;
    for (; have < size; id = block_at(cache, id)->next) {
        const wo_cache_block *block = block_at(cache, id);
        if (!id || block->state == WO_BLOCK_USED) return UINT64_MAX;
        if (block->state == WO_BLOCK_UNMAPPED)
            missing += WO_MIN(block->size, wo_round_up(size - have, page));
        have += block->size;
    }
    return missing;
}

static bool driver_has(const wo_cache *cache, uint64_t size) {
    return cache->reserved + size <= cache->cap;
}

/* Maps what the lowest run of unused blocks that can hold `size` lacks. */
static uint32_t expand(wo_cache *cache, uint32_t number, uint64_t size) {
    const wo_cache_pool *pool = &cache->pools.at[number];
    if (!pool->has_range) add_range(cache, number, fresh_address(cache, RANGE_SIZE));
    uint64_t page = wo_page_size(&cache->settings, pool->small);
    for (uint32_t hole = wo_index_first(&cache->blocks, pool->unmapped, 0); hole;
         hole = wo_index_after(&cache->blocks, pool->unmapped, hole)) {
        uint32_t id = block_at(cache, hole)->prev;
        if (block_at(cache, id)->state != WO_BLOCK_FREE) id = hole;
        uint64_t missing = missing_pages(cache, id, size, page);
        if (missing == UINT64_MAX) continue;
        if (!driver_has(cache, missing)) return 0;
        while (missing) {
            uint64_t part = WO_MIN(missing, block_at(cache, hole)->size);
            id = map(cache, hole, 0, part);
            hole = block_at(cache, id)->next;
            missing -= part;
        }
        return id;
    }
    return 0;
}

/* A free block of at least `size` bytes, from the driver. 0 if the cap forbids it. */
static uint32_t grow(wo_cache *cache, uint32_t pool, uint64_t size) {
    if (cache->settings.expandable) return expand(cache, pool, size);
    uint64_t segment = wo_segment_size(&cache->settings, size);
    if (!driver_has(cache, segment)) return 0;
    return add_segment(cache, pool, fresh_address(cache, segment), segment);
}

uint32_t wo_cache_alloc(wo_cache *cache, uint64_t request, uint32_t stream) {
    if (request > WO_CACHE_MOST) return 0;
    uint64_t size = wo_block_size(&cache->settings, request);
    uint32_t pool = pool_for(cache, stream, size <= WO_SMALL_REQUEST);
    uint32_t id = best_fit(cache, pool, size);
    if (!id) id = grow(cache, pool, size);
    if (!id && release_oversize(cache, pool, size)) id = grow(cache, pool, size);
    if (!id) {
        cache->retries++;
        wo_cache_empty(cache);
        id = grow(cache, pool, size);
    }
    if (!id) return 0;
    uint64_t whole = block_at(cache, id)->size;
    return use(cache, id, 0, wo_block_splits(&cache->settings, whole, size) ? size : whole);
}

void wo_cache_free(wo_cache *cache, uint32_t block) {
    cache->allocated -= block_at(cache, block)->size;
    settle(cache, block, WO_BLOCK_FREE);
}

static bool contains(const wo_cache_block *block, uint64_t address, uint64_t size) {
    return size && address >= block->address && size <= block->size &&
           address - block->address <= block->size - size;
}

void wo_cache_adopt_segment(wo_cache *cache, uint64_t address, uint64_t size, uint32_t stream,
                            bool small) {
    uint32_t pool = pool_for(cache, stream, small);
    address += ADOPTED_BASE;
    cache->adopted = 0;
    if (!cache->settings.expandable) {
        cache->adopted = add_segment(cache, pool, address, size);
        return;
    }
    if (!cache->pools.at[pool].has_range) add_range(cache, pool, address);
    uint32_t end = wo_index_last(&cache->blocks, cache->pools.at[pool].unmapped);
    if (contains(block_at(cache, end), address, size))
        cache->adopted = map(cache, end, address - block_at(cache, end)->address, size);
}

uint32_t wo_cache_adopt_block(wo_cache *cache, uint64_t address, uint64_t size) {
    uint32_t id = cache->adopted;
    address += ADOPTED_BASE;
    if (!id || !contains(block_at(cache, id), address, size)) return 0;
    id = use(cache, id, address - block_at(cache, id)->address, size);
    uint32_t next = block_at(cache, id)->next;
    cache->adopted = block_at(cache, next)->state == WO_BLOCK_FREE ? next : 0;
    return id;
}
