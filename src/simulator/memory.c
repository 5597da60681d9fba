#include "simulator/memory.h"

#include <pthread.h>

#include "simulator/contents.h"
#include "simulator/devices.h"
#include "simulator/notes.h"
#include "simulator/settings.h"
#include "simulator/usage.h"

/* Small allocations share pages, and a pool grows by several pages at a time. */
enum { ALIGNMENT = 512, LARGEST_SMALL = 1 << 20, POOL_STEP = 32 << 20 };

typedef struct {
    size_t large, small;
    wo_sim_pool pool;
} account;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static wo_sim_ranges allocations;
static account accounts[WO_SIM_MAX_GPUS];

static size_t round_up(size_t size, size_t step) { return (size + step - 1) / step * step; }

static size_t cost(const account *of) {
    return of->large + round_up(of->small, WO_SIM_PAGE) + of->pool.reserved;
}

/* Changes the device's account, unless the GPU has no room for the difference. */
static bool settle(int device, account next) {
    size_t before = cost(&accounts[device]), after = cost(&next);
    if (after > before && !wo_sim_charge(wo_sim_gpu_of(device), after - before)) return false;
    if (after < before) wo_sim_refund(wo_sim_gpu_of(device), before - after);
    accounts[device] = next;
    return true;
}

static bool book(wo_sim_range range, bool taken) {
    account next = accounts[range.device];
    size_t change = taken ? range.size : -range.size;
    if (range.kind == WO_SIM_PLAIN) {
        *(range.size <= LARGEST_SMALL ? &next.small : &next.large) += change;
    } else if (range.kind == WO_SIM_POOLED) {
        wo_sim_pool *pool = &next.pool;
        pool->used += change;
        pool->used_high = WO_MAX(pool->used_high, pool->used);
        pool->reserved = WO_MAX(pool->reserved, round_up(pool->used, POOL_STEP));
        pool->reserved_high = WO_MAX(pool->reserved_high, pool->reserved);
    }
    return settle(range.device, next);
}

int wo_sim_allocate(void **address, size_t size, int device, wo_sim_kind kind) {
    *address = NULL;
    int status = wo_sim_is_forked() ? WO_SIM_NOT_INITIALIZED : wo_sim_use(device);
    if (status || !size) return status;
    if (size > SIZE_MAX / 2) return WO_SIM_OUT_OF_MEMORY;
    if (kind == WO_SIM_POOLED) wo_sim_guessed("what cudaMallocAsync reserves beyond its tensors");
    bool packed = kind == WO_SIM_POOLED || (kind == WO_SIM_PLAIN && size <= LARGEST_SMALL);
    size_t step = packed ? ALIGNMENT : WO_SIM_PAGE;
    wo_sim_range range = {.size = round_up(size, step), .device = device, .kind = (int)kind};
    wo_sim_arena arena = wo_sim_open_arena();

    pthread_mutex_lock(&lock);
    range.start =
        wo_sim_range_gap(&allocations, arena.start, arena.start + arena.size, range.size, step);
    if (range.start && book(range, true)) {
        wo_sim_range_add(&allocations, range);
        *address = (void *)range.start;
    }
    pthread_mutex_unlock(&lock);

    if (!range.start && size <= wo_sim_free_bytes(wo_sim_gpu_of(device)))
        wo_sim_unmodelled("more GPU memory than the system gives address space for (ulimit -v)");
    return *address ? WO_SIM_OK : WO_SIM_OUT_OF_MEMORY;
}

int wo_sim_release(void *address) {
    /* The memory is the parent's, and the child's destructors must not fail. */
    if (wo_sim_is_forked()) return WO_SIM_OK;
    if (!address) return wo_sim_use(wo_sim_device());
    pthread_mutex_lock(&lock);
    wo_sim_range *range = wo_sim_range_at(&allocations, (uintptr_t)address);
    bool found = range && range->start == (uintptr_t)address;
    if (found) {
        whyoom_sim_forget(address, range->size);
        book(*range, false);
        wo_sim_range_remove(&allocations, range);
    }
    pthread_mutex_unlock(&lock);
    return found ? WO_SIM_OK : WO_SIM_INVALID_VALUE;
}

int wo_sim_memory_info(size_t *free_bytes, size_t *total_bytes) {
    int status = wo_sim_use(wo_sim_device());
    if (status) return status;
    if (free_bytes) *free_bytes = wo_sim_free_bytes(wo_sim_gpu_of(wo_sim_device()));
    if (total_bytes) *total_bytes = wo_sim()->memory;
    return WO_SIM_OK;
}

/* A child has no other thread to wait for, but may have inherited the lock from one. */
static bool enter(void) {
    return (wo_sim_is_forked() ? pthread_mutex_trylock(&lock) : pthread_mutex_lock(&lock)) == 0;
}

wo_sim_range wo_sim_allocation_at(const void *address) {
    wo_sim_range found = {0};
    if (!wo_sim_is_device_address(address) || !enter()) return found;
    const wo_sim_range *range = wo_sim_range_at(&allocations, (uintptr_t)address);
    if (range) found = *range;
    pthread_mutex_unlock(&lock);
    return found;
}

wo_sim_pool wo_sim_read_pool(int device) {
    if (!enter()) return (wo_sim_pool){0};
    wo_sim_pool pool = accounts[device].pool;
    pthread_mutex_unlock(&lock);
    return pool;
}

void wo_sim_trim_pool(int device, size_t keep) {
    if (wo_sim_is_forked()) return;
    pthread_mutex_lock(&lock);
    account next = accounts[device];
    if (keep < next.pool.reserved)
        next.pool.reserved = round_up(WO_MAX(keep, next.pool.used), POOL_STEP);
    settle(device, next);
    pthread_mutex_unlock(&lock);
}

void wo_sim_reset_used_high(int device) {
    if (!enter()) return;
    accounts[device].pool.used_high = accounts[device].pool.used;
    pthread_mutex_unlock(&lock);
}

void wo_sim_reset_reserved_high(int device) {
    if (!enter()) return;
    accounts[device].pool.reserved_high = accounts[device].pool.reserved;
    pthread_mutex_unlock(&lock);
}
