#include "probe/blame/readings.h"

#include "probe/compat/cpython/names.h"
#include "probe/compat/cpython/stdlib_objects.h"
#include "probe/compat/torch/gradients.h"
#include "probe/compat/torch/objects.h"
#include "probe/tracking/weak_pointers.h"

/* Hashing a container on every line has to stay cheap. */
enum { MOST_HASHED_ITEMS = 2048, MOST_VERSIONED_ITEMS = 32 };

static const wo_reading ABSENT = {.absent = true};

static bool is_tensor(PyObject *object) {
    static PyTypeObject *tensor;
    if (!tensor) tensor = wo_torch()->tensor;
    return wo_is(object, tensor) && wo_torch_functions_off();
}

/* `total += loss` keeps the object and changes its version. */
static uint64_t identify(PyObject *object) {
    uint64_t version = is_tensor(object) ? wo_tensor_version(object) : 0;
    return wo_hash_pair((uintptr_t)object, version);
}

static wo_reading of_value(PyObject *value) {
    if (value && PyCell_Check(value)) value = PyCell_GET(value);
    if (!value || value == Py_None || PyLong_Check(value) || PyFloat_Check(value))
        return (wo_reading){0};
    return (wo_reading){.holds = true, .value = identify(value)};
}

typedef struct {
    bool with_versions;
    uint64_t hash;
} hashing;

static int hash_item(PyObject *item, void *argument) {
    hashing *self = argument;
    self->hash = wo_hash_pair(self->hash, self->with_versions ? identify(item) : (uintptr_t)item);
    return 0;
}

static wo_reading of_contents(PyObject *container) {
    Py_ssize_t length = wo_length(container);
    hashing self = {length <= MOST_VERSIONED_ITEMS, 0};
    if (length < 0 || length > MOST_HASHED_ITEMS) return ABSENT;
    Py_TYPE(container)->tp_traverse(container, hash_item, &self);
    return (wo_reading){.holds = true, .value = self.hash};
}

static wo_reading of_local(const wo_stack *stack, const wo_watchpoint *watchpoint) {
    for (int level = stack->depth; level--;) {
        const wo_call *call = &stack->calls[level];
        if ((PyObject *)call->code == watchpoint->object &&
            watchpoint->index < wo_code_local_count(call->code))
            return of_value(wo_frame_local(call->frame, watchpoint->index));
    }
    return ABSENT;
}

static wo_reading of_gradient(PyObject *tensor) {
    if (!is_tensor(tensor)) return ABSENT;
    uintptr_t gradient = wo_gradient_id(tensor);
    if (!gradient) return (wo_reading){0};
    return (wo_reading){.holds = true,
                        .value = wo_hash_pair(gradient, wo_gradient_version(tensor))};
}

/* Only a method that is written in C may be asked. */
static wo_reading of_size(PyObject *object) {
    PyObject *method = wo_type_item(Py_TYPE(object), "__sizeof__");
    if (!method || !Py_IS_TYPE(method, &PyMethodDescr_Type)) return ABSENT;
    return (wo_reading){.value = wo_ask_number(method, object)};
}

static wo_reading of_exit_callbacks(void) {
    long count = wo_exit_callback_count();
    return count < 0 ? ABSENT : (wo_reading){.value = (uint64_t)count};
}

wo_reading wo_read_watchpoint(const wo_stack *stack, const wo_watchpoint *watchpoint,
                              PyObject *name) {
    if (watchpoint->kind == WO_WATCHPOINT_LOCAL) return of_local(stack, watchpoint);
    if (watchpoint->kind == WO_WATCHPOINT_EXIT_CALLBACKS) return of_exit_callbacks();
    PyObject *object = wo_if_alive(watchpoint->object);
    if (!object) return ABSENT;
    switch (watchpoint->kind) {
    case WO_WATCHPOINT_LENGTH:
        return (wo_reading){.value = (uint64_t)WO_MAX(wo_length(object), 0)};
    case WO_WATCHPOINT_SIZE:
        return of_size(object);
    case WO_WATCHPOINT_CONTENTS:
        return of_contents(object);
    case WO_WATCHPOINT_OFFSET:
        return of_value(*(PyObject **)((char *)object + watchpoint->index));
    case WO_WATCHPOINT_GRADIENT:
        return of_gradient(object);
    default: {
        PyObject *dict = PyDict_Check(object) ? object : wo_own_dict(object);
        return dict && name ? of_value(PyDict_GetItem(dict, name)) : ABSENT;
    }
    }
}

bool wo_reading_grew(const wo_watchpoint *watchpoint, wo_reading before, wo_reading now) {
    if (watchpoint->kind == WO_WATCHPOINT_LENGTH || watchpoint->kind == WO_WATCHPOINT_SIZE ||
        watchpoint->kind == WO_WATCHPOINT_EXIT_CALLBACKS)
        return now.value > before.value;
    return now.holds && before.holds && now.value != before.value;
}
