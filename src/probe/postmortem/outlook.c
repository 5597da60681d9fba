#include "probe/postmortem/inputs.h"

#include "probe/postmortem/outlook.h"

#include "base/map.h"
#include "probe/compat/cpython/flow.h"
#include "probe/compat/cpython/names.h"
#include "probe/compat/torch/code.h"
#include "probe/compat/torch/models.h"
#include "probe/postmortem/variables.h"

typedef struct {
    uint64_t key;
    wo_accesses accesses;
} user_function;

typedef struct {
    WO_VEC(user_function) functions;
    wo_map differentiating; /* the keys of those that may run a backward() */
} program;

/* A function is reached through a variable, and a method through an attribute. */
static uint64_t key_of(PyObject *name, bool attribute) {
    return wo_hash_pair((uint64_t)PyUnicode_Type.tp_hash(name), attribute);
}

static void add_function(program *self, PyObject *name, PyObject *value, bool attribute) {
    if (!PyFunction_Check(value) || !PyUnicode_CheckExact(name)) return;
    PyCodeObject *code = (PyCodeObject *)PyFunction_GET_CODE(value);
    char file[WO_PATH_SIZE];
    if (!wo_is_user_file(wo_utf8(code->co_filename, file, sizeof file))) return;
    WO_PUSH(self->functions, (user_function){key_of(name, attribute), {0}});
    wo_bytecode_accesses(code, &WO_LAST(self->functions).accesses);
}

static void add_definition(PyObject *name, PyObject *value, void *argument) {
    if (PyCell_Check(value)) value = PyCell_GET(value);
    if (!value) return;
    add_function(argument, name, value, false);
    PyObject *members = PyType_Check(value)     ? wo_type_dict((PyTypeObject *)value)
                        : PyModule_Check(value) ? PyModule_GetDict(value)
                                                : NULL;
    PyObject *member;
    for (Py_ssize_t at = 0; members && PyDict_Next(members, &at, &name, &member);)
        add_function(argument, name, member, true);
}

static bool any_differentiates(const program *self, const wo_accesses *accesses) {
    char name[WO_NAME_SIZE];
    WO_EACH (access, *accesses) {
        bool attribute = access->kind == WO_LOADS_ATTRIBUTE;
        if ((attribute || access->kind == WO_LOADS) &&
            (wo_is_about_gradients(wo_utf8(access->name, name, sizeof name)) ||
             wo_map_get(&self->differentiating, key_of(access->name, attribute))))
            return true;
    }
    return false;
}

static void read_program(program *self, const wo_stack *stack) {
    wo_map seen = {0};
    for (const wo_call *call = stack->calls; call < stack->calls + stack->depth; call++) {
        if (!wo_code_of(call)->user) continue;
        PyObject *globals = wo_frame_globals(call->frame), *name, *value;
        if (call->code->co_flags & CO_OPTIMIZED) wo_each_variable(call, add_definition, self);
        if ((*wo_map_slot(&seen, (uintptr_t)globals))++) continue;
        for (Py_ssize_t at = 0; PyDict_Next(globals, &at, &name, &value);)
            add_definition(name, value, self);
    }
    wo_map_free(&seen);
    for (size_t known = SIZE_MAX; known != self->differentiating.len;) {
        known = self->differentiating.len;
        WO_EACH (function, self->functions)
            if (any_differentiates(self, &function->accesses))
                *wo_map_slot(&self->differentiating, function->key) = true;
    }
}

/* In `update(model(x))`, what is to be called next was loaded first. The function that is being
 * called has a frame of its own, which says how far it has come. */
static void add_pending(const wo_flow *flow, const wo_call *callee, const wo_call *end,
                        wo_accesses *ahead) {
    wo_accesses loaded = {0};
    wo_flow_so_far(flow, &loaded);
    WO_EACH (access, loaded) {
        const wo_call *call = callee;
        while (call < end && PyUnicode_Compare(call->code->co_name, access->name) != 0) call++;
        if (call == end) WO_PUSH(*ahead, *access);
    }
    WO_FREE(loaded);
}

/* A backward() that only the next round of a loop leads to is that round's own, if the program has
 * been seen to run any. PyTorch's code for calling a module speaks only of hooks. */
static bool has_backward_ahead(const wo_stack *stack) {
    const wo_call *model = wo_model_call(stack);
    program self = {0};
    wo_accesses ahead = {0};
    read_program(&self, stack);
    for (const wo_call *call = stack->calls; call < stack->calls + stack->depth; call++) {
        const wo_code *code = wo_code_of(call);
        if (code->is_kernel || (model && call >= model && code->in_torch)) continue;
        wo_flow flow = wo_flow_from(call);
        wo_flow_ahead(&flow, !WO_LOAD(wo_probe.backwards), &ahead);
        if (code->user) add_pending(&flow, call + 1, stack->calls + stack->depth, &ahead);
        wo_flow_free(&flow);
    }
    bool found = any_differentiates(&self, &ahead);
    WO_EACH (function, self.functions) WO_FREE(function->accesses);
    WO_FREE(self.functions);
    WO_FREE(ahead);
    wo_map_free(&self.differentiating);
    return found;
}

bool wo_evaluates(const wo_stack *stack) {
    const wo_call *model = wo_model_call(stack);
    return model && wo_is_in_eval_mode(wo_frame_value(model->frame, 0));
}

bool wo_may_differentiate(const wo_stack *stack, bool has_optimizer) {
    return (has_optimizer && !wo_evaluates(stack) && !WO_LOAD(wo_probe.backwards)) ||
           has_backward_ahead(stack);
}

static bool line_reduces(const wo_call *call, const wo_accesses *accesses, int line) {
    char name[WO_NAME_SIZE];
    WO_EACH (access, *accesses)
        if (access->kind == WO_LOADS_ATTRIBUTE && access->offset > call->offset &&
            wo_code_line(call->code, access->offset) == line &&
            wo_is_reduction(wo_utf8(access->name, name, sizeof name)))
            return true;
    return false;
}

/* The line of the only access that reads what the running line stores; or 0. */
static int only_reader(const wo_call *call, const wo_accesses *accesses, int line) {
    PyObject *result = NULL;
    int reader = 0, readers = 0;
    WO_EACH (access, *accesses) {
        if (access->offset <= call->offset) continue;
        if (!result && access->kind == WO_STORES &&
            wo_code_line(call->code, access->offset) == line)
            result = access->name;
        if (access->name != result || access->kind != WO_LOADS) continue;
        reader = wo_code_line(call->code, access->offset);
        readers++;
    }
    return readers == 1 ? reader : 0;
}

bool wo_goes_on_to_reduce(const wo_stack *stack) {
    int level = stack->depth - 1;
    while (level >= 0 && !wo_code_of(&stack->calls[level])->user) level--;
    if (level < 0) return false;
    const wo_call *call = &stack->calls[level];
    wo_accesses accesses = {0};
    wo_bytecode_accesses(call->code, &accesses);
    int line = wo_code_line(call->code, call->offset);
    bool reduces = line_reduces(call, &accesses, line) ||
                   line_reduces(call, &accesses, only_reader(call, &accesses, line));
    WO_FREE(accesses);
    return reduces;
}
