/* PyTorch hands out a freed block again without telling CUDA. No kernel then overwrites it, and old
 * bytes read as a size can ask for terabytes. So a block is cleared when PyTorch reports it freed.
 */
#include <dlfcn.h>

#include "simulator/contents.h"

/* c10::reportMemoryUsageToProfiler */
#define REPORT "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"

typedef void report(void *block, int64_t change, size_t allocated, size_t reserved,
                    uint16_t device);

WO_API report wo_sim_report __asm__(REPORT);

/* Python loads libc10 outside the global scope, where RTLD_NEXT does not look. */
static report *find_real(void) {
    void *c10 = dlopen("libc10.so", RTLD_LAZY | RTLD_NOLOAD);
    return (report *)dlsym(c10 ? c10 : RTLD_NEXT, REPORT);
}

void wo_sim_report(void *block, int64_t change, size_t allocated, size_t reserved,
                   uint16_t device) {
    static report *_Atomic real;
    if (change < 0) whyoom_sim_forget(block, (size_t)-change);
    if (!real) real = find_real();
    if (real) real(block, change, allocated, reserved, device);
}
