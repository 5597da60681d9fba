/* Replays a snapshot's trace through the model: as it ran, and under other settings. The model is
 * given allocations, frees and the moments at which the cache was emptied, and nothing else. */
#ifndef WO_EXPLAIN_SETTINGS_SEARCH_H
#define WO_EXPLAIN_SETTINGS_SEARCH_H

#include "allocator/replay.h"
#include "explain/rewind.h"

enum { WO_MOST_SETTINGS = 6 };

typedef struct {
    const char *option; /* static, as PYTORCH_CUDA_ALLOC_CONF takes it; NULL for the run's own */
    uint64_t needs;     /* wo_least_cap() */
} wo_setting;

typedef struct {
    wo_replay_result as_run;
    uint64_t recorded_peak; /* of reserved bytes, by the trace's own segment events */

    const wo_trace_event *failure; /* the last out-of-memory event, in the snapshot; or NULL */
    uint64_t available;            /* reserved and free on the device at that moment */

    /* The run's own settings come first. No other could have led to the recorded starting layout,
     * so each trial, the first too, starts by allocating the blocks then in use. Each also grants
     * the request that failed. */
    wo_setting search[WO_MOST_SETTINGS];
    size_t setting_count;
    size_t advised; /* the trial whose setting is worth using, or 0 */
} wo_settings_search;

wo_settings_search wo_try_settings(const wo_snapshot *snapshot, uint32_t device,
                                   const wo_trace_start *start);

#endif
