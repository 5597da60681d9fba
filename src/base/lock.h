/* A spin lock for short sections inside allocation hooks, where a mutex could allocate or be
 * inherited in a bad state by a forked child. A zeroed one is unlocked. */
#ifndef WO_LOCK_H
#define WO_LOCK_H

#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>

/* What one thread writes often is kept off the lines that others read. */
enum { WO_CACHE_LINE = 64 };

typedef atomic_bool wo_lock;

static inline bool wo_try_lock(wo_lock *lock) {
    return !atomic_exchange_explicit(lock, true, memory_order_acquire);
}

static inline void wo_acquire(wo_lock *lock) {
    while (!wo_try_lock(lock)) sched_yield();
}

static inline void wo_release(wo_lock *lock) {
    atomic_store_explicit(lock, false, memory_order_release);
}

/* For counters, which order nothing. WO_ADD gives the new value. */
#define WO_LOAD(counter) atomic_load_explicit(&(counter), memory_order_relaxed)
#define WO_STORE(counter, value) atomic_store_explicit(&(counter), (value), memory_order_relaxed)
#define WO_ADD(counter, n) wo_counter_add(&(counter), (n))
/* Cheaper, for statistics that may lose an update to another thread. */
#define WO_BUMP(counter, n) WO_STORE(counter, WO_LOAD(counter) + (n))

typedef _Atomic long wo_counter;

static inline long wo_counter_add(wo_counter *counter, long n) {
    return atomic_fetch_add_explicit(counter, n, memory_order_relaxed) + n;
}

#endif
