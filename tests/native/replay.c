/* The allocator model, for ctypes. A size of 0 frees the id, and the id 0 empties the cache. */
#include "allocator/replay.h"

void replay(const uint64_t *options, uint64_t cap, const uint64_t (*calls)[3], size_t count,
            uint64_t *figures) {
    wo_cache_settings settings = {.expandable = options[0],
                                  .max_split_size = options[1],
                                  .large_segment = options[2],
                                  .max_rounding = options[3],
                                  .oldest_first = true};
    for (int band = 0; band < WO_DIVISION_BANDS; band++)
        settings.divisions[band] = (uint32_t)options[4 + band];
    wo_cache_events events = {0};
    for (size_t i = 0; i < count; i++) {
        uint64_t id = calls[i][0], size = calls[i][1];
        wo_cache_action action = size ? WO_CACHE_ALLOC : id ? WO_CACHE_FREE : WO_CACHE_EMPTY;
        WO_PUSH(events, (wo_cache_event){action, (uint32_t)calls[i][2], id, size});
    }
    wo_replay_result result = wo_replay(&settings, cap, events.at, events.len);
    figures[0] = result.done;
    figures[1] = result.peak_allocated;
    figures[2] = result.peak_reserved;
    WO_FREE(events);
}
