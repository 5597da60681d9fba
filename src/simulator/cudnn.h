/* What the files that stand in for cuDNN share. */
#ifndef WO_SIM_CUDNN_H
#define WO_SIM_CUDNN_H

#include <stdlib.h>

#include "simulator/api.h"

enum { WO_CUDNN_BAD_PARAMETER = 2000, WO_CUDNN_ALLOCATION_FAILED = 4003, WO_CUDNN_MAX_RANK = 8 };

typedef struct {
    int type, rank, sizes[WO_CUDNN_MAX_RANK], strides[WO_CUDNN_MAX_RANK];
} wo_cudnn_tensor;

/* Defines the calls that make and destroy a descriptor, which is a zeroed `type`. */
#define WO_CUDNN_DESCRIPTOR(name, type)                              \
    WO_API int cudnnCreate##name##Descriptor(type **descriptor) {    \
        *descriptor = calloc(1, sizeof(type));                       \
        return *descriptor ? WO_SIM_OK : WO_CUDNN_ALLOCATION_FAILED; \
    }                                                                \
    WO_API int cudnnDestroy##name##Descriptor(type *descriptor) {    \
        free(descriptor);                                            \
        return WO_SIM_OK;                                            \
    }

#endif
