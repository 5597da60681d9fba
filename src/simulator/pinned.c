#include "simulator/pinned.h"

#include <pthread.h>
#include <sys/mman.h>

#include "simulator/contents.h"
#include "simulator/devices.h"
#include "simulator/ranges.h"
#include "simulator/usage.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static wo_sim_ranges known;

static int remember(void *address, size_t size, wo_sim_memory_type type) {
    int status = wo_sim_is_forked() ? WO_SIM_NOT_INITIALIZED : wo_sim_use(wo_sim_device());
    if (status) return status;
    wo_sim_range range = {.start = (uintptr_t)address, .size = size, .kind = (int)type};
    pthread_mutex_lock(&lock);
    bool is_new = size && !wo_sim_range_at(&known, range.start);
    if (is_new) wo_sim_range_add(&known, range);
    pthread_mutex_unlock(&lock);
    return is_new ? WO_SIM_OK : WO_SIM_INVALID_VALUE;
}

static int forget(void *address, bool unmap) {
    if (!address || wo_sim_is_forked()) return WO_SIM_OK;
    pthread_mutex_lock(&lock);
    wo_sim_range *range = wo_sim_range_at(&known, (uintptr_t)address);
    size_t size = range && range->start == (uintptr_t)address ? range->size : 0;
    if (size) wo_sim_range_remove(&known, range);
    pthread_mutex_unlock(&lock);
    if (size && unmap) munmap(address, size);
    return size ? WO_SIM_OK : WO_SIM_INVALID_VALUE;
}

int wo_sim_host_allocate(void **address, size_t size, wo_sim_memory_type type) {
    *address = NULL;
    if (!size) return WO_SIM_OK;
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) return WO_SIM_OUT_OF_MEMORY;
    int status = remember(memory, size, type);
    if (status)
        munmap(memory, size);
    else
        *address = memory;
    return status;
}

int wo_sim_host_release(void *address) { return forget(address, true); }

int wo_sim_host_register(void *address, size_t size) {
    return remember(address, size, WO_SIM_PINNED);
}

int wo_sim_host_unregister(void *address) { return forget(address, false); }

wo_sim_memory_type wo_sim_type_at(const void *address) {
    if (wo_sim_is_device_address(address)) return WO_SIM_DEVICE;
    if (wo_sim_is_forked()) return WO_SIM_PAGEABLE;
    pthread_mutex_lock(&lock);
    const wo_sim_range *range = wo_sim_range_at(&known, (uintptr_t)address);
    wo_sim_memory_type type = range ? (wo_sim_memory_type)range->kind : WO_SIM_PAGEABLE;
    pthread_mutex_unlock(&lock);
    return type;
}
