#include "allocator/cache.h"
#include "allocator/replay.h"
#include "check.h"

#define MIB WO_MIB

static const wo_cache_settings plain = {0};
static const wo_cache_settings expandable = {.expandable = true};

static uint64_t size_of(const wo_cache *cache, uint32_t id) { return cache->blocks.at[id].size; }
static uint64_t address_of(const wo_cache *cache, uint32_t id) {
    return cache->blocks.at[id].address;
}

TEST(requests_are_rounded) {
    assert_int_equal(wo_block_size(&plain, 1), 512);
    assert_int_equal(wo_block_size(&plain, 513), 1024);
    wo_cache_settings divided = {.divisions = {[0] = 4, [10] = 2}};
    assert_int_equal(wo_block_size(&divided, 1200), 1536);
    assert_int_equal(wo_block_size(&divided, 4097), 5120);
    assert_int_equal(wo_block_size(&divided, 1200 * MIB), 1536 * MIB);
    assert_int_equal(wo_block_size(&divided, 1024 * MIB), 1024 * MIB);
    assert_int_equal(wo_block_size(&divided, 600 * MIB), 600 * MIB);
}

TEST(segments_come_in_three_sizes) {
    assert_int_equal(wo_segment_size(&plain, MIB), 2 * MIB);
    assert_int_equal(wo_segment_size(&plain, MIB + 512), 20 * MIB);
    assert_int_equal(wo_segment_size(&plain, 10 * MIB), 10 * MIB);
    assert_int_equal(wo_segment_size(&plain, 10 * MIB + 512), 12 * MIB);
    wo_cache_settings wide = {.large_segment = 64 * MIB};
    assert_int_equal(wo_segment_size(&wide, 2 * MIB), 64 * MIB);
    assert_int_equal(wo_segment_size(&wide, 10 * MIB), 10 * MIB);
}

TEST(an_oversize_block_serves_requests_within_the_rounding) {
    wo_cache_settings settings = {.max_split_size = 100 * MIB};
    assert_true(wo_block_may_serve(&settings, 218 * MIB, 200 * MIB));
    assert_false(wo_block_may_serve(&settings, 220 * MIB, 200 * MIB));
    settings.max_rounding = 64 * MIB;
    assert_true(wo_block_may_serve(&settings, 262 * MIB, 200 * MIB));
    assert_false(wo_block_may_serve(&settings, 264 * MIB, 200 * MIB));
}

TEST(a_small_remainder_of_a_large_block_is_not_split_off) {
    wo_cache cache = wo_cache_open(&plain, 0);
    uint32_t block = wo_cache_alloc(&cache, 19 * MIB, 0);
    assert_int_equal(size_of(&cache, block), 20 * MIB);
    wo_cache_free(&cache, block);
    block = wo_cache_alloc(&cache, 19 * MIB - 512, 0);
    assert_int_equal(size_of(&cache, block), 19 * MIB - 512);
    wo_cache_close(&cache);
}

TEST(ties_go_to_the_newest_segment_or_the_oldest) {
    for (int oldest = 0; oldest < 2; oldest++) {
        wo_cache cache = wo_cache_open(&(wo_cache_settings){.oldest_first = oldest}, 0);
        uint32_t first = wo_cache_alloc(&cache, 30 * MIB, 0);
        uint32_t second = wo_cache_alloc(&cache, 30 * MIB, 0);
        uint64_t expected = address_of(&cache, oldest ? first : second);
        wo_cache_free(&cache, first);
        wo_cache_free(&cache, second);
        uint32_t block = wo_cache_alloc(&cache, 12 * MIB, 0);
        assert_int_equal(address_of(&cache, block), expected);
        wo_cache_close(&cache);
    }
}

TEST(streams_share_nothing_until_the_cap_forces_a_release) {
    wo_cache cache = wo_cache_open(&plain, 100 * MIB);
    for (uint32_t stream = 0; stream < 2; stream++)
        wo_cache_free(&cache, wo_cache_alloc(&cache, 40 * MIB, stream));
    assert_int_equal(cache.reserved, 80 * MIB);
    assert_true(wo_cache_alloc(&cache, 40 * MIB, 2));
    assert_int_equal(cache.reserved, 40 * MIB);
    assert_int_equal(cache.retries, 1);
    assert_false(wo_cache_alloc(&cache, 61 * MIB, 2));
    wo_cache_close(&cache);
}

TEST(max_split_size_releases_one_oversize_block_before_all_else) {
    wo_cache cache = wo_cache_open(&(wo_cache_settings){.max_split_size = 64 * MIB}, 240 * MIB);
    uint32_t medium = wo_cache_alloc(&cache, 30 * MIB, 0);
    wo_cache_free(&cache, wo_cache_alloc(&cache, 200 * MIB, 0));
    wo_cache_free(&cache, medium);
    uint32_t block = wo_cache_alloc(&cache, 182 * MIB, 0);
    assert_int_equal(size_of(&cache, block), 200 * MIB);
    wo_cache_free(&cache, block);
    assert_true(wo_cache_alloc(&cache, 100 * MIB, 0));
    assert_int_equal(cache.reserved, 130 * MIB);
    assert_int_equal(cache.retries, 0);
    wo_cache_close(&cache);
}

TEST(expandable_segments_map_and_unmap_single_pages) {
    wo_cache cache = wo_cache_open(&expandable, 0);
    uint32_t first = wo_cache_alloc(&cache, 50 * MIB, 0);
    assert_int_equal(cache.reserved, 60 * MIB);
    assert_true(wo_cache_alloc(&cache, 25 * MIB, 0));
    assert_int_equal(cache.reserved, 80 * MIB);
    uint64_t base = address_of(&cache, first);
    wo_cache_free(&cache, first);
    wo_cache_empty(&cache);
    assert_int_equal(cache.reserved, 40 * MIB);
    uint32_t again = wo_cache_alloc(&cache, 45 * MIB, 0);
    assert_int_equal(address_of(&cache, again), base);
    assert_int_equal(cache.reserved, 80 * MIB);
    wo_cache_close(&cache);
}

TEST(a_block_that_could_grow_is_kept_for_last) {
    wo_cache cache = wo_cache_open(&expandable, 0);
    uint32_t first = wo_cache_alloc(&cache, 12 * MIB, 0);
    assert_true(wo_cache_alloc(&cache, 4 * MIB, 0));
    uint64_t base = address_of(&cache, first);
    wo_cache_free(&cache, first);
    uint32_t block = wo_cache_alloc(&cache, 3 * MIB, 0);
    assert_int_equal(address_of(&cache, block), base);
    wo_cache_close(&cache);
}

/* A small tensor lands in a large freed segment, and pins it. */
static const wo_cache_event pinning[] = {
    {WO_CACHE_ALLOC, 0, 0, 400 * MIB},
    {WO_CACHE_FREE, 0, 0, 0},
    {WO_CACHE_ALLOC, 0, 1, 2 * MIB},
    {WO_CACHE_ALLOC, 0, 0, 400 * MIB},
};

TEST(replay_stops_at_the_allocation_that_fails) {
    wo_replay_result result = wo_replay(&plain, 500 * MIB, pinning, WO_COUNT(pinning));
    assert_false(result.fits);
    assert_int_equal(result.done, 3);
    assert_int_equal(result.allocated, 2 * MIB);
    result = wo_replay(&expandable, 500 * MIB, pinning, WO_COUNT(pinning));
    assert_true(result.fits);
    assert_int_equal(result.peak_reserved, 420 * MIB);
    assert_int_equal(result.peak_allocated, 402 * MIB);
}

TEST(the_least_cap_counts_on_releases) {
    assert_int_equal(wo_least_cap(&plain, pinning, WO_COUNT(pinning)), 800 * MIB);
    const wo_cache_event rising[] = {{WO_CACHE_ALLOC, 0, 7, 100 * MIB},
                                     {WO_CACHE_FREE, 0, 7, 0},
                                     {WO_CACHE_ALLOC, 0, 7, 200 * MIB}};
    assert_int_equal(wo_replay(&plain, 0, rising, 3).peak_reserved, 300 * MIB);
    assert_int_equal(wo_least_cap(&plain, rising, 3), 200 * MIB);
    assert_int_equal(wo_least_cap(&plain, &(wo_cache_event){.size = UINT64_MAX}, 1), 0);
}

static void check_indexes(const wo_cache *cache, size_t unused_blocks) {
    const wo_cache_blocks *blocks = &cache->blocks;
    size_t listed = 0;
    for (uint32_t i = 0; i < 2 * cache->pools.len; i++) {
        uint32_t root = i % 2 ? cache->pools.at[i / 2].unmapped : cache->pools.at[i / 2].free;
        uint64_t last = 0;
        for (uint32_t id = wo_index_first(blocks, root, 0); id;
             id = wo_index_after(blocks, root, id), listed++) {
            uint64_t key = i % 2 ? address_of(cache, id) : size_of(cache, id);
            assert_true(key >= last);
            assert_int_equal(blocks->at[id].pool, i / 2);
            assert_int_equal(blocks->at[id].state, i % 2 ? WO_BLOCK_UNMAPPED : WO_BLOCK_FREE);
            last = key;
        }
    }
    assert_int_equal(listed, unused_blocks);
}

static void check_invariants(const wo_cache *cache) {
    uint64_t bytes[WO_BLOCK_UNMAPPED + 1] = {0};
    size_t unused = 0;
    for (uint32_t id = 1; id < cache->blocks.len; id++) {
        const wo_cache_block *block = &cache->blocks.at[id], *next = &cache->blocks.at[block->next];
        if (block->state == WO_BLOCK_SPARE) continue;
        const wo_cache_pool *pool = &cache->pools.at[block->pool];
        assert_true(block->size);
        bytes[block->state] += block->size;
        unused += block->state != WO_BLOCK_USED;
        if (block->state == WO_BLOCK_UNMAPPED)
            assert_int_equal(
                (block->address - pool->base) % wo_page_size(&cache->settings, pool->small), 0);
        if (!block->next) continue;
        assert_int_equal(next->prev, id);
        assert_int_equal(next->pool, block->pool);
        assert_int_equal(next->address, block->address + block->size);
        assert_true(block->state == WO_BLOCK_USED || next->state != block->state);
    }
    assert_int_equal(bytes[WO_BLOCK_USED], cache->allocated);
    assert_int_equal(bytes[WO_BLOCK_USED] + bytes[WO_BLOCK_FREE], cache->reserved);
    assert_true(cache->reserved <= cache->cap);
    check_indexes(cache, unused);
}

/* The best fit by a search of every block, which the index must agree with. */
static const wo_cache_block *slow_best_fit(const wo_cache *cache, uint64_t size, uint32_t stream) {
    uint64_t pool = wo_map_get(&cache->pool_numbers, 2 * (uint64_t)stream + (size <= MIB) + 1);
    const wo_cache_block *best = NULL;
    WO_EACH (block, cache->blocks) {
        if (block->state != WO_BLOCK_FREE || block->pool + 1 != pool || block->size < size)
            continue;
        if (!best || block->size < best->size ||
            (block->size == best->size && block->address < best->address))
            best = block;
    }
    return best && wo_block_may_serve(&cache->settings, best->size, size) ? best : NULL;
}

static uint32_t checked_alloc(wo_cache *cache, uint64_t request, uint32_t stream) {
    uint64_t size = wo_block_size(&cache->settings, request), reserved = cache->reserved;
    const wo_cache_block *fit = slow_best_fit(cache, size, stream);
    uint64_t address = fit ? fit->address : 0;
    uint32_t block = wo_cache_alloc(cache, request, stream);
    /* With both settings, the step to a larger block may end at one that is oversize. */
    bool both = cache->settings.expandable && cache->settings.max_split_size;
    if (address && !both) assert_true(block && cache->reserved == reserved);
    if (address && !cache->settings.expandable) assert_int_equal(address_of(cache, block), address);
    if (block) {
        assert_in_range(size_of(cache, block), request, size + WO_LARGE_SEGMENT);
        return block;
    }
    /* It may fail only with nothing left to give back, and no room for what it needs. */
    reserved = cache->reserved;
    wo_cache_empty(cache);
    assert_int_equal(cache->reserved, reserved);
    assert_true(reserved + wo_round_up(size, WO_LARGE_SEGMENT) > cache->cap);
    return 0;
}

TEST(invariants_hold_under_random_use) {
    size_t failures = 0;
    for (uint64_t round = 0; round < 48; round++) {
        uint64_t seed = round;
        wo_cache_settings settings = {.expandable = round & 1,
                                      .max_split_size = round & 2 ? 40 * MIB : 0,
                                      .oldest_first = round & 4};
        for (int i = 0; round & 8 && i < WO_DIVISION_BANDS; i++)
            settings.divisions[i] = 1U << draw(&seed, 5);
        wo_cache cache = wo_cache_open(&settings, round % 3 * 400 * MIB);
        uint32_t live[96] = {0};
        for (int step = 0; step < 2500; step++) {
            uint32_t *slot = &live[draw(&seed, WO_COUNT(live))];
            if (*slot) {
                wo_cache_free(&cache, *slot);
                *slot = 0;
            } else {
                uint64_t request = 1 + draw(&seed, 1U << (10 + draw(&seed, 19)));
                *slot = checked_alloc(&cache, request, draw(&seed, 3));
                failures += !*slot;
            }
            if (!draw(&seed, 200)) wo_cache_empty(&cache);
            check_invariants(&cache);
        }
        for (size_t i = 0; i < WO_COUNT(live); i++)
            if (live[i]) wo_cache_free(&cache, live[i]);
        wo_cache_empty(&cache);
        assert_int_equal(cache.reserved, 0);
        wo_cache_close(&cache);
    }
    assert_true(failures > 100);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(requests_are_rounded),
        cmocka_unit_test(segments_come_in_three_sizes),
        cmocka_unit_test(an_oversize_block_serves_requests_within_the_rounding),
        cmocka_unit_test(a_small_remainder_of_a_large_block_is_not_split_off),
        cmocka_unit_test(ties_go_to_the_newest_segment_or_the_oldest),
        cmocka_unit_test(streams_share_nothing_until_the_cap_forces_a_release),
        cmocka_unit_test(max_split_size_releases_one_oversize_block_before_all_else),
        cmocka_unit_test(expandable_segments_map_and_unmap_single_pages),
        cmocka_unit_test(a_block_that_could_grow_is_kept_for_last),
        cmocka_unit_test(replay_stops_at_the_allocation_that_fails),
        cmocka_unit_test(the_least_cap_counts_on_releases),
        cmocka_unit_test(invariants_hold_under_random_use),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
