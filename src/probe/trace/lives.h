/* The trace that `whyoom fit` replays: when each storage was made and freed, and where steps end.
 * It is bounded, and off unless started. The hooks' functions follow the rules in state.h. */
#ifndef WO_LIVES_H
#define WO_LIVES_H

#include "probe/trace/state.h"

#include "recording/recording.h"

typedef struct {
    bool on, full, trains;
    long steps;
    long updates; /* steps that were followed by an optimizer's work or a release of gradients */
    long rising_step;      /* the last that needed more than any before it */
    long first_high, high; /* the most bytes held in the first step, and in any since */
} wo_progress;

/* Starts afresh, from the blocks that are live. Needs wo_guarded() and the probe to be off. */
void wo_lives_start(void);
/* `state` is a WO_TRIAL_. What was traced stays. */
void wo_lives_stop(int state);
wo_progress wo_lives_progress(void);
/* Replaces the recording's trace. Needs wo_guarded(). */
void wo_lives_copy(wo_recording *recording);

/* For the hooks. `thread` may be NULL in the first two. */
void wo_lives_add(wo_thread *thread, const wo_block *block);
void wo_lives_end(const wo_thread *thread, const wo_block *block);
void wo_lives_forward(wo_thread *thread);
void wo_lives_backward(wo_thread *thread);

#endif
