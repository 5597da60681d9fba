/* The trace that `whyoom fit` replays: when each storage was made and freed, and where steps end.
 * It is bounded, and off unless started. The hooks' functions follow the rules in state.h. */
#ifndef WO_PROBE_TRACKING_ALLOC_TRACE_H
#define WO_PROBE_TRACKING_ALLOC_TRACE_H

#include "probe/tracking/state.h"

#include "recording/recording.h"

typedef struct {
    bool on, full, trains;
    long steps;
    long updates; /* steps that were followed by an optimizer's work or a release of gradients */
    long rising_step;      /* the last that needed more than any before it */
    long first_high, high; /* the most bytes held in the first step, and in any since */
} wo_progress;

/* Starts afresh, from the blocks that are live. Needs wo_guarded() and the probe to be off. */
void wo_alloc_trace_start(void);
/* `state` is a WO_FIT_RUN_. What was traced stays. */
void wo_alloc_trace_stop(int state);
wo_progress wo_alloc_trace_progress(void);
/* Replaces the recording's trace. Needs wo_guarded(). */
void wo_alloc_trace_copy(wo_recording *recording);

/* For the hooks. `thread` may be NULL in the first two. */
void wo_alloc_trace_add(wo_thread *thread, const wo_block *block);
void wo_alloc_trace_end(const wo_thread *thread, const wo_block *block);
void wo_alloc_trace_forward(wo_thread *thread);
void wo_alloc_trace_backward(wo_thread *thread);

#endif
