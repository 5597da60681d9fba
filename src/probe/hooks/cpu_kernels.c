#include "probe/tracking/events.h"

#include "probe/hooks/cpu_kernels.h"

#include <sys/mman.h>

#include "probe/compat/torch/abi.h"

static wo_pools_made kernels;

long wo_cpu_kernel_count(void) { return WO_LOAD(kernels.count); }

uint32_t wo_cpu_kernel_site(void) { return WO_LOAD(kernels.site); }

static int hook_protect(void *start, size_t size, int access) {
    if (access & PROT_EXEC) wo_on_pool_made(&kernels);
    return mprotect(start, size, access);
}

wo_hook_set wo_cpu_kernel_hooks(void) {
    static const wo_hook hook = {"mprotect", (wo_function)hook_protect, NULL, WO_LIBTORCH_CPU,
                                 NULL};
    return (wo_hook_set){&hook, 1};
}
