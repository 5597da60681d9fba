#include "allocator/blocks.h"

#include "base/map.h"

uint32_t wo_cache_blocks_add(wo_cache_blocks *blocks, wo_cache_block block) {
    uint32_t id = blocks->spare;
    if (id) {
        blocks->spare = blocks->at[id].next;
        blocks->at[id] = block;
        return id;
    }
    if (!blocks->len) WO_PUSH(*blocks, (wo_cache_block){0});
    WO_PUSH(*blocks, block);
    return (uint32_t)blocks->len - 1;
}

void wo_cache_blocks_drop(wo_cache_blocks *blocks, uint32_t id) {
    blocks->at[id] = (wo_cache_block){.next = blocks->spare};
    blocks->spare = id;
}

uint32_t wo_cache_blocks_split(wo_cache_blocks *blocks, uint32_t id, uint64_t size) {
    wo_cache_block rest = blocks->at[id];
    rest.address += size;
    rest.size -= size;
    rest.prev = id;
    uint32_t rest_id = wo_cache_blocks_add(blocks, rest);
    if (rest.next) blocks->at[rest.next].prev = rest_id;
    blocks->at[id].next = rest_id;
    blocks->at[id].size = size;
    return rest_id;
}

void wo_cache_blocks_join(wo_cache_blocks *blocks, uint32_t id) {
    wo_cache_block *block = &blocks->at[id];
    uint32_t joined = block->next;
    block->size += blocks->at[joined].size;
    block->next = blocks->at[joined].next;
    if (block->next) blocks->at[block->next].prev = id;
    wo_cache_blocks_drop(blocks, joined);
}

static bool before(const wo_cache_block *at, uint32_t a, uint32_t b) {
    if (at[a].size != at[b].size && at[a].state == WO_BLOCK_FREE) return at[a].size < at[b].size;
    return at[a].address != at[b].address ? at[a].address < at[b].address : a < b;
}

static uint64_t priority(uint32_t id) { return wo_hash_pair(id, 0); }

void wo_index_insert(wo_cache_blocks *blocks, uint32_t *root, uint32_t id) {
    wo_cache_block *at = blocks->at;
    uint32_t *link = root;
    while (*link && priority(*link) > priority(id))
        link = before(at, id, *link) ? &at[*link].left : &at[*link].right;
    /* The subtree that it displaces is dealt out to its two sides. */
    uint32_t *lower = &at[id].left, *higher = &at[id].right;
    for (uint32_t node = *link; node;) {
        if (before(at, node, id)) {
            *lower = node;
            lower = &at[node].right;
            node = *lower;
        } else {
            *higher = node;
            higher = &at[node].left;
            node = *higher;
        }
    }
    *lower = *higher = 0;
    *link = id;
}

void wo_index_remove(wo_cache_blocks *blocks, uint32_t *root, uint32_t id) {
    wo_cache_block *at = blocks->at;
    uint32_t *link = root;
    while (*link != id) link = before(at, id, *link) ? &at[*link].left : &at[*link].right;
    uint32_t lower = at[id].left, higher = at[id].right;
    while (lower && higher) {
        if (priority(lower) > priority(higher)) {
            *link = lower;
            link = &at[lower].right;
            lower = *link;
        } else {
            *link = higher;
            link = &at[higher].left;
            higher = *link;
        }
    }
    *link = lower ? lower : higher;
}

uint32_t wo_index_first(const wo_cache_blocks *blocks, uint32_t root, uint64_t size) {
    uint32_t found = 0;
    for (uint32_t node = root; node;) {
        if (blocks->at[node].size >= size) found = node;
        node = found == node ? blocks->at[node].left : blocks->at[node].right;
    }
    return found;
}

uint32_t wo_index_after(const wo_cache_blocks *blocks, uint32_t root, uint32_t id) {
    uint32_t found = 0;
    for (uint32_t node = root; node;) {
        if (before(blocks->at, id, node)) found = node;
        node = found == node ? blocks->at[node].left : blocks->at[node].right;
    }
    return found;
}

uint32_t wo_index_last(const wo_cache_blocks *blocks, uint32_t root) {
    while (root && blocks->at[root].right) root = blocks->at[root].right;
    return root;
}
