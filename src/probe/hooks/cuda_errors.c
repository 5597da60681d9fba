#include "probe/tracking/events.h"

#include "probe/hooks/cuda_errors.h"

#include "probe/compat/torch/abi.h"
#include "probe/hooks/got.h"

enum { CUDA_OUT_OF_MEMORY = 2, CUBLAS_ALLOCATION_FAILED = 3 };

static wo_function real_describe, real_set_device, real_create_handle, get_device;
/* One more than the GPU that there was just no room to switch to, or 0. */
static atomic_int refused_gpu;

static void report(void) {
    int index = atomic_exchange(&refused_gpu, 0) - 1;
    if (wo_here.busy || (index < 0 && (!get_device || ((int (*)(int *))get_device)(&index) != 0)))
        return;
    if (index + 1 >= WO_DEVICES) return;
    wo_device *device = &wo_probe.ledger.devices[index + 1];
    wo_on_out_of_memory((wo_oom_row){.device = index + 1,
                                     .allocated = WO_LOAD(device->live),
                                     .reserved = WO_LOAD(device->reserved),
                                     .outside = true});
}

/* PyTorch asks for an error's words only to raise it, whichever call has failed. */
static const char *hook_describe(int error) {
    if (error == CUDA_OUT_OF_MEMORY) report();
    return ((__typeof__(&hook_describe))real_describe)(error);
}

static int hook_set_device(int index) {
    int error = ((__typeof__(&hook_set_device))real_set_device)(index);
    if (error == CUDA_OUT_OF_MEMORY) WO_STORE(refused_gpu, index + 1);
    return error;
}

static int hook_create_handle(void **handle) {
    int status = ((__typeof__(&hook_create_handle))real_create_handle)(handle);
    if (status == CUBLAS_ALLOCATION_FAILED) report();
    return status;
}

wo_hook_set wo_cuda_error_hooks(void) {
    static const wo_hook hooks[] = {
        {"cudaGetErrorString", (wo_function)hook_describe, &real_describe, WO_LIBC10_CUDA, NULL},
        {"cudaSetDevice", (wo_function)hook_set_device, &real_set_device, WO_LIBC10_CUDA, NULL},
        {"cublasCreate_v2", (wo_function)hook_create_handle, &real_create_handle, WO_LIBTORCH_CUDA,
         NULL},
    };
    get_device = wo_find_function(WO_LIBC10_CUDA, "cudaGetDevice");
    return (wo_hook_set){hooks, WO_COUNT(hooks)};
}
