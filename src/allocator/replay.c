#include "allocator/replay.h"

#include "allocator/cache.h"
#include "analysis/thresholds.h"

/* `live` maps each id, plus one, to its block. False if an allocation failed. */
static bool apply(wo_cache *cache, wo_map *live, const wo_cache_event *event) {
    uint64_t *block;
    switch (event->action) {
    case WO_CACHE_ALLOC:
        if (!event->size) break;
        block = wo_map_slot(live, event->id + 1);
        if (*block) wo_cache_free(cache, (uint32_t)*block); /* its free went unrecorded */
        *block = wo_cache_alloc(cache, event->size, event->stream);
        return *block;
    case WO_CACHE_FREE:
        block = wo_map_slot(live, event->id + 1);
        if (*block) wo_cache_free(cache, (uint32_t)*block);
        *block = 0;
        break;
    case WO_CACHE_EMPTY:
        wo_cache_empty(cache);
        break;
    case WO_CACHE_HAD_SMALL_SEGMENT:
    case WO_CACHE_HAD_LARGE_SEGMENT:
        wo_cache_adopt_segment(cache, event->id, event->size, event->stream,
                               event->action == WO_CACHE_HAD_SMALL_SEGMENT);
        break;
    case WO_CACHE_HAD_BLOCK:
        *wo_map_slot(live, event->id + 1) = wo_cache_adopt_block(cache, event->id, event->size);
        break;
    }
    return true;
}

wo_replay_result wo_replay(const wo_cache_settings *settings, uint64_t cap,
                           const wo_cache_event *events, size_t count) {
    wo_cache cache = wo_cache_open(settings, cap);
    wo_map live = {0};
    wo_replay_result result = {0};
    for (; result.done < count && apply(&cache, &live, &events[result.done]); result.done++) {
        result.peak_reserved = WO_MAX(result.peak_reserved, cache.reserved);
        result.peak_allocated = WO_MAX(result.peak_allocated, cache.allocated);
    }
    result.fits = result.done == count;
    result.reserved = cache.reserved;
    result.allocated = cache.allocated;
    result.retries = cache.retries;
    wo_map_free(&live);
    wo_cache_close(&cache);
    return result;
}

static uint64_t bisect(const wo_cache_settings *settings, const wo_cache_event *events,
                       size_t count, uint64_t precision_divisor) {
    wo_replay_result uncapped = wo_replay(settings, 0, events, count);
    if (!uncapped.fits) return 0;
    uint64_t enough = uncapped.peak_reserved, short_of = 0;
    /* The peak of allocated bytes is nearly always too little, and close: try just below it. */
    uint64_t cap = uncapped.peak_allocated - 1;
    while (short_of + WO_MAX(enough / precision_divisor, WO_SMALL_SEGMENT) < enough) {
        if (cap <= short_of || cap >= enough) cap = short_of + (enough - short_of) / 2;
        wo_replay_result capped = wo_replay(settings, cap, events, count);
        if (capped.fits)
            enough = WO_MIN(cap, capped.peak_reserved);
        else
            short_of = cap;
    }
    return enough;
}

uint64_t wo_least_cap(const wo_cache_settings *settings, const wo_cache_event *events,
                      size_t count) {
    return bisect(settings, events, count, WO_CAP_PRECISION_DIVISOR);
}

uint64_t wo_precise_least_cap(const wo_cache_settings *settings, const wo_cache_event *events,
                              size_t count) {
    return bisect(settings, events, count, UINT64_MAX);
}
