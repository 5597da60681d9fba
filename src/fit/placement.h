/* Which of a run's tensors would be on the GPU, and what each is for. */
#ifndef WO_FIT_PLACEMENT_H
#define WO_FIT_PLACEMENT_H

#include "fit/calls.h"
#include "fit/plan.h"

/* The GPU that held most, or 0 if the run used none. */
int64_t wo_busiest_gpu(const wo_recording *recording);
/* The recording must have a trial. Free the plan's `lives`. */
wo_plan wo_place_tensors(const wo_recording *recording, const wo_calls *calls, int64_t device,
                         wo_reading reading);

#endif
