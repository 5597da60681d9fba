#include "probe/trace/state.h"

#include "probe/trace/gradients.h"

/* Names in code are interned. */
static bool has_name(PyObject *names, PyObject *name) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(names); i++)
        if (PyTuple_GET_ITEM(names, i) == name) return true;
    return false;
}

/* No hook need have seen the thread let go: the probe may have started since. */
static bool may_be_dropping_one(PyThreadState *thread) {
    static PyObject *grad;
    if (!grad) grad = PyUnicode_InternFromString("grad");
    PyCodeObject *code = wo_running_code(thread);
    return code && (has_name(code->co_names, grad) || has_name(code->co_consts, grad));
}

bool wo_gradients_are_still(void) {
    const wo_thread *self = wo_here.thread;
    long own_backwards = wo_in_backward(self) ? WO_MAX(self->backward_depth, 1) : 0;
    if (WO_LOAD(wo_probe.backwards_running) > own_backwards) return false;
    PyThreadState *here = PyThreadState_Get();
    for (PyThreadState *thread = PyInterpreterState_ThreadHead(PyInterpreterState_Get()); thread;
         thread = PyThreadState_Next(thread))
        if (thread != here && may_be_dropping_one(thread)) return false;
    return true;
}
