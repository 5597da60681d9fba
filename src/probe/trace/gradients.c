#include "probe/trace/state.h"

#include "probe/trace/gradients.h"

/* Names in code are interned. */
static bool has_name(PyObject *names, PyObject *name) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(names); i++)
        if (PyTuple_GET_ITEM(names, i) == name) return true;
    return false;
}

static bool has_operand(wo_call call, PyObject *tensor) {
    for (int slot = 0; slot < call.code->co_stacksize; slot++)
        if (wo_frame_stack_slot(call.frame, slot) == tensor) return true;
    return false;
}

/* That tensor's gradient, or with NULL any. No hook need have seen the thread give up the GIL: the
 * probe may have started since. */
static bool may_be_dropped(PyObject *tensor) {
    static PyObject *grad;
    if (!grad) grad = PyUnicode_InternFromString("grad");
    PyThreadState *here = PyThreadState_Get();
    for (PyThreadState *thread = PyInterpreterState_ThreadHead(PyInterpreterState_Get()); thread;
         thread = PyThreadState_Next(thread)) {
        wo_call call = thread == here ? (wo_call){0} : wo_innermost_call(thread);
        if (call.code &&
            (has_name(call.code->co_names, grad) || has_name(call.code->co_consts, grad)) &&
            (!tensor || has_operand(call, tensor)))
            return true;
    }
    return false;
}

bool wo_gradients_are_still(void) {
    const wo_thread *self = wo_here.thread;
    long own_backwards = wo_in_backward(self) ? WO_MAX(self->backward_depth, 1) : 0;
    return WO_LOAD(wo_probe.backwards_running) <= own_backwards && !may_be_dropped(NULL);
}

bool wo_gradient_is_going(PyObject *tensor) { return may_be_dropped(tensor); }
