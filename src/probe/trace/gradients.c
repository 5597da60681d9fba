#include "probe/trace/state.h"

#include "probe/trace/gradients.h"

#include "probe/python/torch.h"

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

/* That tensor's gradient, or with NULL any. The frame that drops it need not be the innermost: a
 * finalizer may be running. */
static bool may_be_dropping(PyThreadState *thread, PyObject *tensor) {
    static PyObject *grad;
    if (!grad) grad = PyUnicode_InternFromString("grad");
    wo_stack stack;
    wo_stack_read(&stack, thread);
    for (const wo_call *call = stack.calls; call < stack.calls + stack.depth; call++)
        if ((!tensor || has_operand(*call, tensor)) &&
            (has_name(call->code->co_names, grad) || has_name(call->code->co_consts, grad)))
            return true;
    return false;
}

/* No hook need have seen the thread give up the GIL: the probe may have started since. */
static bool may_be_dropped(PyObject *tensor) {
    for (PyThreadState *thread = PyInterpreterState_ThreadHead(PyInterpreterState_Get()); thread;
         thread = PyThreadState_Next(thread))
        if (thread != PyThreadState_Get() && may_be_dropping(thread, tensor)) return true;
    return false;
}

static bool others_run_backward(void) {
    const wo_thread *self = wo_here.thread;
    long own_backwards = wo_in_backward(self) ? WO_MAX(self->backward_depth, 1) : 0;
    return WO_LOAD(wo_probe.backwards_running) > own_backwards;
}

bool wo_read_gradient(PyObject *tensor, PyObject **gradient) {
    *gradient = NULL;
    /* Asking any other tensor would warn. */
    if (!wo_ask_number(wo_tensor()->is_leaf, tensor)) return true;
    /* In the census's child other threads stand still, with one gradient at most half gone. */
    if (wo_probe.in_census ? may_be_dropped(tensor) : others_run_backward() || may_be_dropped(NULL))
        return false;
    *gradient = wo_ask(wo_tensor()->grad, tensor);
    return true;
}
