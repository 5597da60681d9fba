/* A spin lock for short sections inside allocation hooks. A zeroed one is unlocked.
 *
 * Its holder calls nothing that can wait, not even malloc, and none is held for the sake of a fork.
 * A child may therefore inherit one that is taken, and has to repair what it guards. */
#ifndef WO_BASE_LOCK_H
#define WO_BASE_LOCK_H

#include <stdatomic.h>
#include <stdbool.h>

/* What one thread writes often is kept off the lines that others read. */
enum { WO_CACHE_LINE = 64 };

typedef atomic_bool wo_lock;

static inline bool wo_try_lock(wo_lock *lock) {
    return !atomic_exchange_explicit(lock, true, memory_order_acquire);
}

bool wo_wait_for_lock(wo_lock *lock) __attribute__((cold));

/* False if its holder is not coming back: a fork left it behind, or it has stood still for ten
 * seconds, as under a signal's handler. The caller then goes without. */
__attribute__((warn_unused_result)) static inline bool wo_acquire(wo_lock *lock) {
    return wo_try_lock(lock) || wo_wait_for_lock(lock);
}

static inline void wo_release(wo_lock *lock) {
    atomic_store_explicit(lock, false, memory_order_release);
}

/* Makes the locks this process's own. Until then, a forked child waits for none. */
void wo_locks_adopt(void);
/* Whether a wait has run out since then, so that some update was lost. */
bool wo_locks_timed_out(void);

/* A child that has the stores after this point also has those before it. */
static inline void wo_order_for_fork(void) { atomic_signal_fence(memory_order_seq_cst); }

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
