#include "probe/tracking/state.h"

#include <pthread.h>
#include <time.h>

wo_process wo_probe;
_Thread_local wo_local wo_here __attribute__((tls_model("initial-exec")));

static pthread_key_t owner;
static wo_counter threads;

/* Other destructors may still allocate after this one, so the thread is marked as gone. */
static void forget_thread(void *thread) {
    wo_here.gone = true;
    wo_here.thread = NULL;
    free(((wo_thread *)thread)->resting);
    free(thread);
}

static void create_key(void) { pthread_key_create(&owner, forget_thread); }

wo_thread *wo_thread_create(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (wo_here.gone) return NULL;
    pthread_once(&once, create_key);
    wo_here.thread = calloc(1, sizeof(wo_thread));
    if (!wo_here.thread) return NULL;
    wo_here.thread->due = WO_DUE_NEW_THREAD;
    wo_here.thread->number = (uint32_t)WO_ADD(threads, 1);
    pthread_setspecific(owner, wo_here.thread);
    return wo_here.thread;
}

long wo_now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}
