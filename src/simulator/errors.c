#include "simulator/errors.h"

#include "base/alloc.h"
#include "simulator/api.h"

typedef struct {
    int status;
    const char *runtime_name, *driver_name, *text;
} error;

static const error errors[] = {
    {WO_SIM_OK, "cudaSuccess", "CUDA_SUCCESS", "no error"},
    {WO_SIM_INVALID_VALUE, "cudaErrorInvalidValue", "CUDA_ERROR_INVALID_VALUE", "invalid argument"},
    {WO_SIM_OUT_OF_MEMORY, "cudaErrorMemoryAllocation", "CUDA_ERROR_OUT_OF_MEMORY",
     "out of memory"},
    {WO_SIM_NOT_INITIALIZED, "cudaErrorInitializationError", "CUDA_ERROR_NOT_INITIALIZED",
     "initialization error"},
    {WO_SIM_NO_DEVICE, "cudaErrorNoDevice", "CUDA_ERROR_NO_DEVICE",
     "no CUDA-capable device is detected"},
    {WO_SIM_INVALID_DEVICE, "cudaErrorInvalidDevice", "CUDA_ERROR_INVALID_DEVICE",
     "invalid device ordinal"},
    {WO_SIM_ILLEGAL_STATE, "cudaErrorIllegalState", "CUDA_ERROR_ILLEGAL_STATE",
     "the operation cannot be performed in the present state"},
    {WO_SIM_NOT_FOUND, "cudaErrorSymbolNotFound", "CUDA_ERROR_NOT_FOUND", "named symbol not found"},
    {WO_SIM_NOT_SUPPORTED, "cudaErrorNotSupported", "CUDA_ERROR_NOT_SUPPORTED",
     "operation not supported by whyoom's simulated GPU"},
};

static _Thread_local int last_error;

static const error *describe(int status) {
    static const error unknown = {0, "cudaErrorUnknown", "CUDA_ERROR_UNKNOWN", "unknown error"};
    for (size_t i = 0; i < WO_COUNT(errors); i++)
        if (errors[i].status == status) return &errors[i];
    return &unknown;
}

int wo_sim_result(int status) {
    if (status) last_error = status;
    return status;
}

WO_API int cudaPeekAtLastError(void) { return last_error; }

WO_API int cudaGetLastError(void) {
    int status = last_error;
    last_error = WO_SIM_OK;
    return status;
}

WO_API const char *cudaGetErrorName(int status) { return describe(status)->runtime_name; }

WO_API const char *cudaGetErrorString(int status) { return describe(status)->text; }

WO_API int cuGetErrorName(int status, const char **name) {
    *name = describe(status)->driver_name;
    return WO_SIM_OK;
}

WO_API int cuGetErrorString(int status, const char **text) {
    *text = describe(status)->text;
    return WO_SIM_OK;
}
