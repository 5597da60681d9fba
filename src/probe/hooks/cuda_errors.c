#include "probe/tracking/events.h"

#include "probe/hooks/cuda_errors.h"

#include "probe/compat/torch/abi.h"
#include "probe/hooks/gpu_switches.h"

enum { CUDA_OUT_OF_MEMORY = 2, CUBLAS_ALLOCATION_FAILED = 3 };

static wo_function real_describe, real_create_handle;

static void report(void) {
    int index = wo_take_failed_gpu();
    /* With caching off, the failure of a tensor's own request has just been reported. */
    bool is_known = wo_here.thread && wo_here.thread->ran_out;
    if (wo_here.busy || is_known || index < 0 || index + 1 >= WO_DEVICES) return;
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

static int hook_create_handle(void **handle) {
    int status = ((__typeof__(&hook_create_handle))real_create_handle)(handle);
    if (status == CUBLAS_ALLOCATION_FAILED) report();
    return status;
}

wo_hook_set wo_cuda_error_hooks(void) {
    static const wo_hook hooks[] = {
        {"cudaGetErrorString", (wo_function)hook_describe, &real_describe, WO_LIBC10_CUDA, NULL},
        {"cublasCreate_v2", (wo_function)hook_create_handle, &real_create_handle, WO_LIBTORCH_CUDA,
         NULL},
    };
    return (wo_hook_set){hooks, WO_COUNT(hooks)};
}
