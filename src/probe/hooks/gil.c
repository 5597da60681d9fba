#include "probe/tracking/state.h"

#include "probe/hooks/gil.h"

static PyThreadState *hook_save_thread(void) {
    return wo_probe.in_snapshot ? PyThreadState_Get() : PyEval_SaveThread();
}

static void hook_restore_thread(PyThreadState *state) {
    if (!wo_probe.in_snapshot) PyEval_RestoreThread(state);
}

wo_hook_set wo_gil_hooks(void) {
    static const wo_hook hooks[] = {
        {"PyEval_SaveThread", (wo_function)hook_save_thread, NULL, NULL, NULL},
        {"PyEval_RestoreThread", (wo_function)hook_restore_thread, NULL, NULL, NULL},
    };
    return (wo_hook_set){hooks, WO_COUNT(hooks)};
}
