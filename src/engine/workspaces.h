/* The scratch memory that cuBLAS and its like keep on a GPU for good. Its size depends on the GPU
 * and not on the program, so a rule must not answer differently because of it. */
#ifndef WO_ENGINE_WORKSPACES_H
#define WO_ENGINE_WORKSPACES_H

#include "engine/process.h"

/* 0 if nothing is known of the device. */
double wo_peak_without_workspaces(const wo_recorded *process, int64_t device);

#endif
