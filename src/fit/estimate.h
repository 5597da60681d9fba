/* What one process of a trial run needs of a GPU, in each reading. */
#ifndef WO_FIT_ESTIMATE_H
#define WO_FIT_ESTIMATE_H

#include "fit/demand.h"

typedef struct {
    int64_t capacity;
    int generation; /* the major compute capability; 0 if unknown */
    wo_cache_settings settings;
    int64_t workspace; /* of cuBLAS, if the user has set it; else -1 */
    /* The simulated GPU that the run had, or 0. One of another size is taken to have no limit. */
    int64_t simulated_capacity, simulated_context;
    int64_t failing_step; /* in which an earlier run on this very GPU ran out of memory; or 0 */
} wo_fit_gpu;

typedef struct {
    const wo_recording *recording;
    int64_t device;
    wo_demand demands[WO_READINGS];
    int64_t contexts[WO_READINGS], needs[WO_READINGS];
    int64_t fills_at[WO_READINGS]; /* a step; 0 for never */
    int64_t workspaces, left_on_host;
    int64_t other_caches; /* reserved beyond the model: by other streams, and in private pools */
    int64_t traffic;      /* the sum of all blocks, which tells two runs apart */
    unsigned corrections;
    bool ran_out; /* of GPU memory, and made no steps after that */
} wo_estimate;

wo_estimate wo_estimate_for(const wo_recording *recording, const wo_fit_gpu *target);

/* Whether the program had more to do when its trace ended. */
static inline bool wo_was_cut_short(const wo_recording *recording) {
    return recording->fit_runs.at[0].state != WO_FIT_RUN_RUNNING ||
           recording->processes.at[0].state != WO_EXITED;
}

#endif
