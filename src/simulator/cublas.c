/* cuBLAS and cuBLASLt. PyTorch sizes and allocates their workspaces itself, so those are exact. */
#include <stdlib.h>

#include "simulator/api.h"

enum { ALLOCATION_FAILED = 3 };

typedef struct {
    void *stream;
    int math_mode, pointer_mode;
} context;

/* PyTorch keeps a workspace for each handle, so they must differ. */
WO_API int cublasCreate_v2(context **handle) {
    *handle = calloc(1, sizeof **handle);
    return *handle ? WO_SIM_OK : ALLOCATION_FAILED;
}
WO_SIM_ALIAS(cublasLtCreate, cublasCreate_v2);

WO_API int cublasDestroy_v2(context *handle) {
    free(handle);
    return WO_SIM_OK;
}
WO_SIM_ALIAS(cublasLtDestroy, cublasDestroy_v2);

#define SETTING(setter, getter, type, field)                \
    WO_API int setter(context *handle, type value) {        \
        handle->field = value;                              \
        return WO_SIM_OK;                                   \
    }                                                       \
    WO_API int getter(const context *handle, type *value) { \
        *value = handle->field;                             \
        return WO_SIM_OK;                                   \
    }

SETTING(cublasSetStream_v2, cublasGetStream_v2, void *, stream)
SETTING(cublasSetMathMode, cublasGetMathMode, int, math_mode)
SETTING(cublasSetPointerMode_v2, cublasGetPointerMode_v2, int, pointer_mode)

WO_SIM_CREATES(cublasLtMatmulDescCreate)
WO_SIM_CREATES(cublasLtMatrixLayoutCreate)
WO_SIM_CREATES(cublasLtMatmulPreferenceCreate)

typedef struct {
    uint64_t algorithm[8];
    size_t workspace;
    int status;
    float waves;
    int reserved[4];
} heuristic;

WO_API int cublasLtMatmulAlgoGetHeuristic(void *handle WO_UNUSED, void *operation WO_UNUSED,
                                          void *a WO_UNUSED, void *b WO_UNUSED, void *c WO_UNUSED,
                                          void *d WO_UNUSED, void *preference WO_UNUSED, int wanted,
                                          heuristic *results, int *count) {
    *count = wanted > 0;
    if (*count) *results = (heuristic){.waves = 1};
    return WO_SIM_OK;
}

/* These report bad arguments in an integer on the host, which is their `position`th parameter. */
#define REPORTS(name, position)                        \
    WO_API int name(void *handle, ...) {               \
        int *info = WO_SIM_ARGUMENT(handle, position); \
        *info = 0;                                     \
        return WO_SIM_OK;                              \
    }
#define BATCHED(type)                       \
    REPORTS(cublas##type##geqrfBatched, 7)  \
    REPORTS(cublas##type##getrsBatched, 10) \
    REPORTS(cublas##type##gelsBatched, 10)

BATCHED(S)
BATCHED(D)
BATCHED(C)
BATCHED(Z)
