#include "base/lock.h"

#include <errno.h>
#include <sched.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Naps are counted, not timed, so that a job which is stopped and continued loses nothing. */
enum { YIELDS = 64, NAPS = 10000, NAP_NS = 1000000 };

static _Atomic pid_t owner;
static atomic_bool timed_out;

void wo_locks_adopt(void) {
    owner = getpid();
    timed_out = false;
}

bool wo_locks_timed_out(void) { return timed_out; }

/* A yield gives no time to a holder of lower priority. nanosleep() would let the thread be
 * cancelled inside malloc. */
static void nap(void) {
    int saved_errno = errno;
    syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = NAP_NS}, NULL);
    errno = saved_errno;
}

bool wo_wait_for_lock(wo_lock *lock) {
    for (int turn = 0; turn < YIELDS + NAPS; turn++) {
        if (timed_out || (turn >= YIELDS && owner && owner != getpid())) return false;
        if (turn < YIELDS)
            sched_yield();
        else
            nap();
        if (wo_try_lock(lock)) return true;
    }
    timed_out = true;
    return false;
}
