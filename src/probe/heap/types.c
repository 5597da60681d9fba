#include "probe/heap/types.h"

#include "probe/compat/collector.h"
#include "probe/compat/names.h"
#include "probe/compat/torch.h"

/* What PyTorch keeps in C++ for each, measured on typical models. */
enum { AUTOGRAD_NODE_BYTES = 700, TENSOR_BYTES = 250 };

static bool is_subtype(PyTypeObject *type, PyTypeObject *base) {
    return base && PyType_IsSubtype(type, base);
}

/* The first definition that is written in C: a subclass's own must not run. */
static PyObject *native_item(PyTypeObject *type, const char *name) {
    for (; type && type != &PyBaseObject_Type; type = type->tp_base) {
        PyObject *item = wo_dict_item(wo_type_dict(type), name);
        if (item &&
            (Py_IS_TYPE(item, &PyMethodDescr_Type) || Py_IS_TYPE(item, &PyGetSetDescr_Type)))
            return item;
    }
    return NULL;
}

/* `_raw_saved_x` gives what was saved as it lies. `_saved_x` would run unpack hooks, and with
 * them a checkpoint's whole recomputation. */
static void describe_autograd(wo_kind *kind) {
    kind->kind = WO_NODE_AUTOGRAD;
    kind->sequence = native_item(kind->type, "_sequence_nr");
    kind->variable = native_item(kind->type, "variable");
    for (PyTypeObject *type = kind->type; type; type = type->tp_base)
        for (PyGetSetDef *slot = type->tp_getset; slot && slot->name; slot++)
            if (strncmp(slot->name, "_raw_saved_", strlen("_raw_saved_")) == 0)
                WO_PUSH(kind->saved, wo_dict_item(wo_type_dict(type), slot->name));
}

static void describe(wo_kind *kind, const wo_torch_types *torch) {
    PyTypeObject *type = kind->type;
    kind->next_functions = native_item(type, "next_functions");
    if (kind->next_functions) {
        describe_autograd(kind);
    } else if (is_subtype(type, torch->tensor)) {
        kind->kind = WO_NODE_TENSOR;
    } else if (is_subtype(type, torch->array)) {
        kind->kind = WO_NODE_ARRAY;
    } else if (is_subtype(type, torch->storage)) {
        kind->kind = WO_NODE_STORAGE_OBJECT;
    } else if (!is_subtype(type, &PyType_Type)) {
        kind->size = native_item(type, "__sizeof__");
        if (wo_base_named(type, "_io.FileIO") || wo_base_named(type, "_socket.socket"))
            kind->fileno = native_item(type, "fileno");
        kind->opaque =
            !PyType_IS_GC(type) && !kind->size && !type->tp_as_number && type != &PyBaseObject_Type;
    }
}

const wo_kind *wo_kind_of(PyTypeObject *type) {
    static wo_map kinds;
    static const wo_torch_types *torch;
    uint64_t *slot = wo_map_slot(&kinds, (uintptr_t)type);
    if (!*slot) {
        wo_kind *kind = WO_NEW(wo_kind, 1);
        *slot = (uintptr_t)kind;
        kind->type = type;
        if (!torch) torch = wo_torch();
        describe(kind, torch);
    }
    return (const wo_kind *)(uintptr_t)*slot;
}

int64_t wo_object_size(PyObject *object, const wo_kind *kind) {
    PyTypeObject *type = kind->type;
    int64_t size = type->tp_basicsize + ((char *)object - (const char *)wo_object_block(object));
    if (kind->kind == WO_NODE_AUTOGRAD) return AUTOGRAD_NODE_BYTES;
    if (kind->kind == WO_NODE_TENSOR) return size + TENSOR_BYTES;
    if (PyTuple_Check(object) || PyBytes_Check(object))
        return size + Py_SIZE(object) * type->tp_itemsize;
    if (PyList_Check(object)) return size + ((PyListObject *)object)->allocated * 8;
    if (!kind->size || PyCode_Check(object)) return size;
    return size - type->tp_basicsize + (int64_t)wo_ask_number(kind->size, object);
}
