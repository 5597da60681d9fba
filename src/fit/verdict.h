/* The one entry: from a trial run's recordings to whether the job fits a GPU, as JSON.
 * docs/fit.md describes the keys. Needs wo_guarded(). */
#ifndef WO_FIT_VERDICT_H
#define WO_FIT_VERDICT_H

#include "fit/estimate.h"

/* Speaks for the process that needs most. Writes null if none made a tensor. */
void wo_write_verdict(wo_buffer *out, const wo_recording *recordings, size_t count,
                      const wo_fit_gpu *target);

#endif
