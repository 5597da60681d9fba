/* Corrects a CPU run's plan where PyTorch is known to take another path on CUDA. */
#ifndef WO_FIT_KERNELS_H
#define WO_FIT_KERNELS_H

#include "fit/calls.h"
#include "fit/plan.h"

void wo_correct_kernels(wo_plan *plan, const wo_calls *calls, wo_reading reading);

#endif
