#include "probe/tracking/thread_starts.h"

#include "probe/hooks/threads.h"

#include <pthread.h>

static wo_function real_create;

static int hook_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *),
                       void *argument) {
    int error = ((__typeof__(&hook_create))real_create)(thread, attributes, start, argument);
    if (!error) wo_on_thread_started(*thread);
    return error;
}

wo_hook_set wo_thread_hooks(void) {
    static const wo_hook hook = {"pthread_create", (wo_function)hook_create, &real_create,
                                 WO_INTERPRETER, NULL};
    return (wo_hook_set){&hook, 1};
}
