/* From a traced run to the tensors that a GPU would hold, and when.
 *
 * A run on a GPU is taken as it is. One on the CPU leaves open which tensors the program would
 * move, and PyTorch picks other kernels there, so it is read three ways. */
#ifndef WO_FIT_PLAN_H
#define WO_FIT_PLAN_H

#include "recording/recording.h"

typedef enum { WO_LOW, WO_LIKELY, WO_HIGH, WO_READINGS } wo_reading;

/* What had to be corrected for. */
enum {
    WO_FOR_DROPOUT = 1,
    WO_FOR_ATTENTION = 2,
    WO_FOR_FOREACH = 4,
    WO_FOR_RECURRENT = 8,
    WO_FOR_CONVOLUTION = 16
};

typedef struct {
    WO_VEC(wo_allocation_row)
    allocations; /* by birth; a negative size is not on the GPU; `role` is set */
    unsigned corrections;
    int64_t left_on_host; /* bytes made before the first step, and kept, that are not counted */
} wo_plan;

#endif
