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
    wo_edge_visitor *visit;
    void *argument;
} naming;

static void offer(const naming *self, PyObject *object, wo_edge_name edge) {
    uint32_t node = wo_heap_find(self->heap, object);
    if (!node) return;
    if (edge.kind == WO_EDGE_NAMESPACE) self->heap->nodes.at[node].flags |= WO_NODE_NAMESPACE;
    self->visit(node, edge, self->argument);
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
                offer(self, value, (wo_edge_name){.kind = WO_EDGE_NAMESPACE});
            continue;
        }
        wo_edge_name edge = {attributes ? WO_EDGE_ATTRIBUTE : WO_EDGE_KEY, 0, key, NULL};
        if (attributes && PyDict_Check(value) && wo_is_attribute_table(key))
            edge.kind = WO_EDGE_NAMESPACE;
        if (!has_digit(key, attributes && PyDict_GET_SIZE(dict) <= MOST_NAMED_KEYS))
            offer(self, value, edge);
    }
}

static int offer_as_namespace(PyObject *object, void *self) {
    if (PyDict_CheckExact(object)) offer(self, object, (wo_edge_name){.kind = WO_EDGE_NAMESPACE});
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
                      (wo_edge_name){WO_EDGE_MEMBER, (int)member->offset, NULL, member->name});
}

static void name_closure(const naming *self, PyObject *function) {
    PyObject *cells = PyFunction_GET_CLOSURE(function);
    PyCodeObject *code = (PyCodeObject *)PyFunction_GET_CODE(function);
    offer(self, PyFunction_GET_DEFAULTS(function),
          (wo_edge_name){.kind = WO_EDGE_ATTRIBUTE, .text = "__defaults__"});
    if (!cells) return;
    offer(self, cells, (wo_edge_name){.kind = WO_EDGE_INSIDE});
    int first = wo_code_local_count(code) - (int)PyTuple_GET_SIZE(cells);
    for (int i = 0; i < PyTuple_GET_SIZE(cells); i++)
        offer(self, PyTuple_GET_ITEM(cells, i),
              (wo_edge_name){WO_EDGE_CLOSURE, 0, wo_code_local_name(code, first + i), NULL});
}

static void name_locals(const naming *self, wo_frame *frame) {
    PyCodeObject *code = wo_frame_code(frame);
    for (int i = 0; i < wo_code_local_count(code); i++)
        offer(self, wo_frame_local(frame, i),
              (wo_edge_name){WO_EDGE_LOCAL, 0, wo_code_local_name(code, i), NULL});
}

void wo_each_named_edge(wo_heap *heap, uint32_t node, wo_edge_visitor *visit, void *argument) {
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
              (wo_edge_name){.kind = WO_EDGE_ATTRIBUTE, .text = "__traceback__"});
    uint32_t gradient = (uint32_t)wo_map_get(&heap->gradients, node);
    if (gradient)
        visit(gradient, (wo_edge_name){.kind = WO_EDGE_GRADIENT, .text = "grad"}, argument);

    /* Since 3.11 attributes may lie in the object itself, with no dict in between. */
    PyObject *attributes = wo_own_dict(object);
    offer(&self, attributes, (wo_edge_name){.kind = WO_EDGE_NAMESPACE});
    if (attributes && !PyType_Check(object) && !PyModule_Check(object))
        name_entries(&self, attributes, true);
    if (!frame && !PyFunction_Check(object) && !PyType_Check(object)) name_members(&self, object);
}

wo_edge_name wo_default_edge_name(const wo_heap *heap, uint32_t from, uint32_t to) {
    const wo_node *source = &heap->nodes.at[from], *target = &heap->nodes.at[to];
    PyObject *object = source->object;
    if (source->kind == WO_NODE_TENSOR && target->object && PyDict_Check(target->object))
        return (wo_edge_name){.kind = WO_EDGE_ATTRIBUTE, .text = WO_TENSOR_HOOKS_ATTRIBUTE};
    if (source->kind != WO_NODE_OBJECT || PyCell_Check(object) || PyTraceBack_Check(object) ||
        (PyFrame_Check(object) && target->object && PyFrame_Check(target->object)))
        return (wo_edge_name){.kind = WO_EDGE_INSIDE};
    if (source->items || wo_container_capacity(object)) return (wo_edge_name){.kind = WO_EDGE_ITEM};
    return (wo_edge_name){.kind = WO_EDGE_UNNAMED,
                          .text = target->object ? Py_TYPE(target->object)->tp_name : ""};
}

const char *wo_edge_name_text(wo_edge_name edge, char *name) {
    if (edge.name) return wo_utf8(edge.name, name, WO_NAME_SIZE);
    return edge.text ? edge.text : "";
}

uint64_t wo_edge_name_hash(wo_edge_name edge) {
    if (edge.name) return wo_hash_pair(edge.kind, (uint64_t)PyObject_Hash(edge.name));
    return edge.text ? wo_hash_bytes(edge.kind, edge.text, strlen(edge.text)) : edge.kind;
}

void wo_edge_name_print(wo_buffer *out, wo_edge_name edge) {
    char room[WO_NAME_SIZE];
    const char *name = wo_edge_name_text(edge, room);
    switch (edge.kind) {
    case WO_EDGE_ITEM:
        wo_buffer_print(out, "[*]");
        break;
    case WO_EDGE_KEY:
        wo_buffer_print(out, "[\"%s\"]", name);
        break;
    case WO_EDGE_ATTRIBUTE:
    case WO_EDGE_MEMBER:
    case WO_EDGE_GRADIENT:
        wo_buffer_print(out, ".%s", name);
        break;
    case WO_EDGE_CLOSURE:
        wo_buffer_print(out, " -> closure variable %s", name);
        break;
    case WO_EDGE_LOCAL:
        wo_buffer_print(out, " -> frame variable %s", name);
        break;
    case WO_EDGE_ROOT:
        wo_buffer_print(out, "%s", name);
        break;
    default:
        break;
    }
}

typedef struct {
    uint32_t next, after_next;
    wo_edge_name edge;
    int length; /* how many edges the name covers */
} lookup;

static void match(uint32_t node, wo_edge_name edge, void *argument) {
    lookup *self = argument;
    bool through_closure = node == self->after_next && edge.kind == WO_EDGE_CLOSURE;
    if (through_closure || (node == self->next && !self->length)) {
        self->edge = edge;
        self->length = through_closure ? 2 : 1;
    }
}

wo_edge_name wo_chain_print(wo_buffer *out, wo_heap *heap, const uint32_t *chain, size_t length) {
    wo_edge_name attribute = {0};
    for (size_t i = 0; i + 1 < length; i++) {
        const wo_node *from = &heap->nodes.at[chain[i]], *to = &heap->nodes.at[chain[i + 1]];
        if (to->kind == WO_NODE_AUTOGRAD) {
            if (from->kind == WO_NODE_TENSOR) wo_buffer_print(out, ".grad_fn");
            continue;
        }
        lookup found = {chain[i + 1], i + 2 < length ? chain[i + 2] : 0,
                        wo_default_edge_name(heap, chain[i], chain[i + 1]), 0};
        wo_each_named_edge(heap, chain[i], match, &found);
        if (from->kind == WO_NODE_AUTOGRAD)
            wo_buffer_print(out, " -> %s",
                            found.length                 ? "ctx"
                            : from->flags & WO_NODE_LEAF ? "the leaf tensor"
                                                         : "a saved tensor");
        wo_edge_name_print(out, found.edge);
        if (found.edge.kind == WO_EDGE_ATTRIBUTE && found.length) attribute = found.edge;
        i += found.length == 2;
    }
    return attribute;
}
