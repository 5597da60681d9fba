#include "probe/heap/edge_names.h"

#include <structmember.h>

#include "probe/compat/cpython/names.h"
#include "probe/compat/cpython/stdlib_objects.h"
#include "probe/compat/torch/models.h"
#include "probe/compat/torch/objects.h"

/* A larger dict is a collection, and its keys are data. */
enum { MOST_NAMED_KEYS = 32 };

typedef struct {
    wo_heap *heap;
    wo_step_visitor *visit;
    void *argument;
} naming;

static void offer(const naming *self, PyObject *object, wo_step step) {
    uint32_t node = wo_heap_find(self->heap, object);
    if (!node) return;
    if (step.kind == WO_STEP_NAMESPACE) self->heap->nodes.at[node].flags |= WO_NODE_NAMESPACE;
    self->visit(node, step, self->argument);
}

static bool has_digit(PyObject *key, bool at_start) {
    for (Py_ssize_t i = 0; i < (at_start ? 1 : 64) && i < PyUnicode_GET_LENGTH(key); i++)
        if (Py_UNICODE_ISDIGIT(PyUnicode_READ_CHAR(key, i))) return true;
    return false;
}

static void name_entries(const naming *self, PyObject *dict, bool attributes) {
    if (!attributes && PyDict_GET_SIZE(dict) > MOST_NAMED_KEYS) return;
    PyObject *key, *value;
    for (Py_ssize_t at = 0; PyDict_Next(dict, &at, &key, &value);) {
        if (!wo_heap_find(self->heap, value)) continue;
        if (!PyUnicode_CheckExact(key)) {
            /* A threading.local has a dict of attributes for each thread. */
            if (attributes && PyDict_CheckExact(value))
                offer(self, value, (wo_step){.kind = WO_STEP_NAMESPACE});
            continue;
        }
        wo_step step = {attributes ? WO_STEP_ATTRIBUTE : WO_STEP_KEY, 0, key, NULL};
        if (attributes && PyDict_Check(value) && wo_is_attribute_table(key))
            step.kind = WO_STEP_NAMESPACE;
        if (!has_digit(key, attributes && PyDict_GET_SIZE(dict) <= MOST_NAMED_KEYS))
            offer(self, value, step);
    }
}

static int offer_as_namespace(PyObject *object, void *self) {
    if (PyDict_CheckExact(object)) offer(self, object, (wo_step){.kind = WO_STEP_NAMESPACE});
    return 0;
}

static void name_thread_local(naming *self, PyObject *object) {
    for (PyTypeObject *type = Py_TYPE(object); type; type = type->tp_base)
        if (wo_is_thread_local_type(type)) type->tp_traverse(object, offer_as_namespace, self);
}

static void name_members(const naming *self, PyObject *object) {
    for (PyTypeObject *type = Py_TYPE(object); type; type = type->tp_base)
        for (PyMemberDef *member = type->tp_members; member && member->name; member++)
            if (member->type == T_OBJECT || member->type == T_OBJECT_EX)
                offer(self, *(PyObject **)((char *)object + member->offset),
                      (wo_step){WO_STEP_MEMBER, (int)member->offset, NULL, member->name});
}

static void name_closure(const naming *self, PyObject *function) {
    PyObject *cells = PyFunction_GET_CLOSURE(function);
    PyCodeObject *code = (PyCodeObject *)PyFunction_GET_CODE(function);
    offer(self, PyFunction_GET_DEFAULTS(function),
          (wo_step){.kind = WO_STEP_ATTRIBUTE, .text = "__defaults__"});
    if (!cells) return;
    offer(self, cells, (wo_step){.kind = WO_STEP_INSIDE});
    int first = wo_code_local_count(code) - (int)PyTuple_GET_SIZE(cells);
    for (int i = 0; i < PyTuple_GET_SIZE(cells); i++)
        offer(self, PyTuple_GET_ITEM(cells, i),
              (wo_step){WO_STEP_CLOSURE, 0, wo_code_local_name(code, first + i), NULL});
}

static void name_locals(const naming *self, wo_frame *frame) {
    PyCodeObject *code = wo_frame_code(frame);
    for (int i = 0; i < wo_code_local_count(code); i++)
        offer(self, wo_frame_local(frame, i),
              (wo_step){WO_STEP_LOCAL, 0, wo_code_local_name(code, i), NULL});
}

void wo_named_steps(wo_heap *heap, uint32_t node, wo_step_visitor *visit, void *argument) {
    naming self = {heap, visit, argument};
    PyObject *object = heap->nodes.at[node].object;
    if (!object || PyList_CheckExact(object) || PyTuple_CheckExact(object)) return;
    if (PyTraceBack_Check(object)) return;
    wo_frame *frame = wo_frame_inside(object);
    if (frame) name_locals(&self, frame);
    if (PyDict_Check(object))
        name_entries(&self, object, heap->nodes.at[node].flags & WO_NODE_NAMESPACE);
    if (PyFunction_Check(object)) name_closure(&self, object);
    name_thread_local(&self, object);
    if (PyExceptionInstance_Check(object))
        offer(&self, ((PyBaseExceptionObject *)object)->traceback,
              (wo_step){.kind = WO_STEP_ATTRIBUTE, .text = "__traceback__"});
    uint32_t gradient = (uint32_t)wo_map_get(&heap->gradients, node);
    if (gradient) visit(gradient, (wo_step){.kind = WO_STEP_GRADIENT, .text = "grad"}, argument);

    /* Since 3.11 attributes may lie in the object itself, with no dict in between. */
    PyObject *attributes = wo_own_dict(object);
    offer(&self, attributes, (wo_step){.kind = WO_STEP_NAMESPACE});
    if (attributes && !PyType_Check(object) && !PyModule_Check(object))
        name_entries(&self, attributes, true);
    if (!frame && !PyFunction_Check(object) && !PyType_Check(object)) name_members(&self, object);
}

wo_step wo_default_step(const wo_heap *heap, uint32_t from, uint32_t to) {
    const wo_node *source = &heap->nodes.at[from], *target = &heap->nodes.at[to];
    PyObject *object = source->object;
    if (source->kind == WO_NODE_TENSOR && target->object && PyDict_Check(target->object))
        return (wo_step){.kind = WO_STEP_ATTRIBUTE, .text = WO_TENSOR_HOOKS_ATTRIBUTE};
    if (source->kind != WO_NODE_OBJECT || PyCell_Check(object) || PyTraceBack_Check(object) ||
        (PyFrame_Check(object) && target->object && PyFrame_Check(target->object)))
        return (wo_step){.kind = WO_STEP_INSIDE};
    if (source->items) return (wo_step){.kind = WO_STEP_ITEM};
    return (wo_step){.kind = WO_STEP_UNNAMED,
                     .text = target->object ? Py_TYPE(target->object)->tp_name : ""};
}

const char *wo_step_name(wo_step step, char *name) {
    if (step.name) return wo_utf8(step.name, name, WO_NAME_SIZE);
    return step.text ? step.text : "";
}

uint64_t wo_step_hash(wo_step step) {
    if (step.name) return wo_hash_pair(step.kind, (uint64_t)PyObject_Hash(step.name));
    return step.text ? wo_hash_bytes(step.kind, step.text, strlen(step.text)) : step.kind;
}

void wo_step_print(wo_buffer *out, wo_step step) {
    char room[WO_NAME_SIZE];
    const char *name = wo_step_name(step, room);
    switch (step.kind) {
    case WO_STEP_ITEM:
        wo_buffer_print(out, "[*]");
        break;
    case WO_STEP_KEY:
        wo_buffer_print(out, "[\"%s\"]", name);
        break;
    case WO_STEP_ATTRIBUTE:
    case WO_STEP_MEMBER:
    case WO_STEP_GRADIENT:
        wo_buffer_print(out, ".%s", name);
        break;
    case WO_STEP_CLOSURE:
        wo_buffer_print(out, " -> closure variable %s", name);
        break;
    case WO_STEP_LOCAL:
        wo_buffer_print(out, " -> frame variable %s", name);
        break;
    case WO_STEP_ROOT:
        wo_buffer_print(out, "%s", name);
        break;
    default:
        break;
    }
}

typedef struct {
    uint32_t next, after_next;
    wo_step step;
    int length; /* how many edges the step covers */
} lookup;

static void match(uint32_t node, wo_step step, void *argument) {
    lookup *self = argument;
    bool through_closure = node == self->after_next && step.kind == WO_STEP_CLOSURE;
    if (through_closure || (node == self->next && !self->length)) {
        self->step = step;
        self->length = through_closure ? 2 : 1;
    }
}

wo_step wo_chain_print(wo_buffer *out, wo_heap *heap, const uint32_t *chain, size_t length) {
    wo_step attribute = {0};
    for (size_t i = 0; i + 1 < length; i++) {
        const wo_node *from = &heap->nodes.at[chain[i]], *to = &heap->nodes.at[chain[i + 1]];
        if (to->kind == WO_NODE_AUTOGRAD) {
            if (from->kind == WO_NODE_TENSOR) wo_buffer_print(out, ".grad_fn");
            continue;
        }
        lookup found = {chain[i + 1], i + 2 < length ? chain[i + 2] : 0,
                        wo_default_step(heap, chain[i], chain[i + 1]), 0};
        wo_named_steps(heap, chain[i], match, &found);
        if (from->kind == WO_NODE_AUTOGRAD)
            wo_buffer_print(out, " -> %s",
                            found.length                 ? "ctx"
                            : from->flags & WO_NODE_LEAF ? "the leaf tensor"
                                                         : "a saved tensor");
        wo_step_print(out, found.step);
        if (found.step.kind == WO_STEP_ATTRIBUTE && found.length) attribute = found.step;
        i += found.length == 2;
    }
    return attribute;
}
