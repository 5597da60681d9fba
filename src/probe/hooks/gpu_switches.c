#include "probe/hooks/gpu_switches.h"

#include <stdatomic.h>

#include "base/alloc.h"
#include "probe/compat/torch/abi.h"
#include "probe/hooks/got.h"

enum { CUDA_SUCCESS, CUDA_OUT_OF_MEMORY = 2 };

static wo_function real_set_device, real_memory_info, get_device;
static atomic_int refused_gpu = -1;
static atomic_size_t stand_in_bytes;

static int hook_set_device(int index) {
    if (stand_in_bytes) return CUDA_SUCCESS;
    int status = ((__typeof__(&hook_set_device))real_set_device)(index);
    if (status == CUDA_OUT_OF_MEMORY) refused_gpu = index;
    return status;
}

static int hook_memory_info(size_t *free_bytes, size_t *total_bytes) {
    size_t bytes = stand_in_bytes;
    if (!bytes) return ((__typeof__(&hook_memory_info))real_memory_info)(free_bytes, total_bytes);
    *free_bytes = *total_bytes = bytes;
    return CUDA_SUCCESS;
}

wo_hook_set wo_gpu_switch_hooks(void) {
    static const wo_hook hooks[] = {
        {"cudaSetDevice", (wo_function)hook_set_device, &real_set_device, WO_LIBC10_CUDA, NULL},
        {"cudaMemGetInfo", (wo_function)hook_memory_info, &real_memory_info, WO_LIBC10_CUDA, NULL},
    };
    get_device = wo_find_function(WO_LIBC10_CUDA, "cudaGetDevice");
    return (wo_hook_set){hooks, WO_COUNT(hooks)};
}

int wo_take_failed_gpu(void) {
    int index = atomic_exchange(&refused_gpu, -1);
    if (index >= 0 || !get_device) return index;
    return ((int (*)(int *))get_device)(&index) == CUDA_SUCCESS ? index : -1;
}

void wo_stand_in_for_gpu(size_t bytes) { stand_in_bytes = bytes; }
