/* What a run on a GPU, real or simulated, shows beyond its trace. */
#ifndef WO_FIT_GPU_RUN_H
#define WO_FIT_GPU_RUN_H

#include "fit/plan.h"

/* The GPU's last out-of-memory error that reached the traced steps' Python, or NULL. */
const wo_oom_row *wo_gpu_error(const wo_recording *recording);
/* Whether it never got going again after that error. A program that looks for a batch size does. */
bool wo_ran_out(const wo_recording *recording);
int64_t wo_peak_reserved(const wo_recording *recording, int64_t device);
/* Takes cuBLAS's workspaces out of the activations and gradients, and returns their bytes. `chosen`
 * is their size, or -1 for PyTorch's default. */
int64_t wo_mark_workspaces(wo_plan *plan, const wo_recording *recording, int64_t chosen);
/* The RAM that one of the recordings' processes needs with its workers, or 0 if it is not known. */
int64_t wo_host_peak(const wo_recording *process, const wo_recording *recordings, size_t count);

#endif
