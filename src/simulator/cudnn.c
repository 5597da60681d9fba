/* cuDNN's handle and plain descriptors, with batch norm, dropout and the CTC loss. */
#include "simulator/cudnn.h"

#include <string.h>

#include "base/alloc.h"
#include "simulator/notes.h"
#include "simulator/settings.h"

WO_SIM_CREATES(cudnnCreate)

WO_API int cudnnGetStream(void *handle WO_UNUSED, void **stream) {
    *stream = NULL;
    return WO_SIM_OK;
}

WO_API size_t cudnnGetCudartVersion(void) { return (size_t)wo_sim()->cuda_version; }

WO_CUDNN_DESCRIPTOR(Tensor, wo_cudnn_tensor)
WO_CUDNN_DESCRIPTOR(Filter, wo_cudnn_tensor)
WO_CUDNN_DESCRIPTOR(Activation, char)
WO_CUDNN_DESCRIPTOR(Convolution, char)
WO_CUDNN_DESCRIPTOR(CTCLoss, char)
WO_CUDNN_DESCRIPTOR(Dropout, char)
WO_CUDNN_DESCRIPTOR(Pooling, char)
WO_CUDNN_DESCRIPTOR(SpatialTransformer, char)

WO_API int cudnnSetTensorNdDescriptor(wo_cudnn_tensor *tensor, int type, int rank, const int *sizes,
                                      const int *strides) {
    if (rank < 0 || rank > WO_CUDNN_MAX_RANK) return WO_CUDNN_BAD_PARAMETER;
    *tensor = (wo_cudnn_tensor){.type = type, .rank = rank};
    memcpy(tensor->sizes, sizes, (size_t)rank * sizeof *sizes);
    if (strides) memcpy(tensor->strides, strides, (size_t)rank * sizeof *strides);
    return WO_SIM_OK;
}

WO_API int cudnnGetTensorNdDescriptor(const wo_cudnn_tensor *tensor, int room, int *type, int *rank,
                                      int *sizes, int *strides) {
    *type = tensor->type;
    *rank = tensor->rank;
    for (int i = 0; i < WO_MIN(room, tensor->rank); i++) {
        sizes[i] = tensor->sizes[i];
        if (strides) strides[i] = tensor->strides[i];
    }
    return WO_SIM_OK;
}

WO_API int cudnnSetFilterNdDescriptor(wo_cudnn_tensor *filter, int type, int format WO_UNUSED,
                                      int rank, const int *sizes) {
    return cudnnSetTensorNdDescriptor(filter, type, rank, sizes, NULL);
}

WO_API int cudnnGetFilterNdDescriptor(const wo_cudnn_tensor *filter, int room, int *type,
                                      int *format, int *rank, int *sizes) {
    *format = 0;
    return cudnnGetTensorNdDescriptor(filter, room, type, rank, sizes, NULL);
}

WO_API int cudnnDropoutGetStatesSize(void *handle WO_UNUSED, size_t *size) {
    wo_sim_guessed("cuDNN's dropout state (taken as 1 MiB)");
    *size = 1 << 20;
    return WO_SIM_OK;
}

/* Only the persistent mode, which PyTorch picks for channels-last input, uses extra memory. */
#define BATCH_NORM_SIZE(name, position)                                                      \
    WO_API int cudnnGetBatchNormalization##name##Size(void *handle, ...) {                   \
        enum { PERSISTENT = 2 };                                                             \
        int mode = (int)(intptr_t)WO_SIM_ARGUMENT(handle, 2);                                \
        if (mode == PERSISTENT)                                                              \
            wo_sim_guessed("cuDNN's workspaces for channels-last batch norm (not counted)"); \
        *(size_t *)WO_SIM_ARGUMENT(handle, position) = 0;                                    \
        return WO_SIM_OK;                                                                    \
    }

BATCH_NORM_SIZE(ForwardTrainingExWorkspace, 9)
BATCH_NORM_SIZE(BackwardExWorkspace, 11)
BATCH_NORM_SIZE(TrainingExReserveSpace, 6)

#define CTC_SIZE(name, position)                                            \
    WO_API int name(void *handle, ...) {                                    \
        wo_sim_guessed("cuDNN's workspace for the CTC loss (not counted)"); \
        *(size_t *)WO_SIM_ARGUMENT(handle, position) = 0;                   \
        return WO_SIM_OK;                                                   \
    }

CTC_SIZE(cudnnGetCTCLossWorkspaceSize, 9)
CTC_SIZE(cudnnGetCTCLossWorkspaceSize_v8, 6)
