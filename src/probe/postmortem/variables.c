#include "probe/postmortem/variables.h"

static bool runs_user_code(const wo_stack *stack) {
    for (int level = 0; level < stack->depth; level++)
        if (wo_code_of(&stack->calls[level])->user) return true;
    return false;
}

void wo_read_program_stack(wo_stack *stack) {
    PyThreadState *chosen = PyThreadState_Get();
    wo_stack_read(stack, chosen);
    if (runs_user_code(stack)) return;
    for (PyThreadState *thread = PyInterpreterState_ThreadHead(PyInterpreterState_Get()); thread;
         thread = PyThreadState_Next(thread)) {
        wo_stack_read(stack, thread);
        if (runs_user_code(stack)) chosen = thread;
    }
    wo_stack_read(stack, chosen);
}

void wo_each_variable(const wo_call *call, wo_variable_visitor *visit, void *argument) {
    PyObject *name, *value;
    if (!(call->code->co_flags & CO_OPTIMIZED)) {
        for (Py_ssize_t at = 0; PyDict_Next(wo_frame_globals(call->frame), &at, &name, &value);)
            if (PyUnicode_CheckExact(name)) visit(name, value, argument);
        return;
    }
    for (int i = 0; i < wo_code_local_count(call->code); i++) {
        value = wo_frame_local(call->frame, i);
        if (value) visit(wo_code_local_name(call->code, i), value, argument);
    }
}
