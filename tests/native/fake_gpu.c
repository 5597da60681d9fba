/* Stands in for libc10_cuda where there is no GPU: it makes that library's two reports to the
 * real libc10, through its own global offset table. */
#include <stddef.h>
#include <stdint.h>

void report_usage(void *block, int64_t change, size_t allocated, size_t reserved,
                  uint16_t device) __asm__("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE");
void report_oom(int64_t size, size_t allocated, size_t reserved,
                uint16_t device) __asm__("_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE");

static size_t allocated[8];

static uint16_t cuda(int index) { return (uint16_t)(index << 8 | 1); }

/* A negative change frees the block. */
void gpu_change(int index, void *block, int64_t change, size_t reserved) {
    allocated[index] += (size_t)change;
    report_usage(block, change, allocated[index], reserved, cuda(index));
}

void gpu_fail(int index, int64_t size, size_t reserved) {
    report_oom(size, allocated[index], reserved, cuda(index));
}
