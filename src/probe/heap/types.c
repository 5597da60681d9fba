#include "probe/heap/types.h"

#include "base/map.h"
#include "probe/compat/cpython/collector.h"
#include "probe/compat/cpython/names.h"
#include "probe/compat/cpython/stdlib_objects.h"
#include "probe/compat/torch/abi.h"
#include "probe/compat/torch/objects.h"

static bool is_subtype(PyTypeObject *type, PyTypeObject *base) {
    return base && PyType_IsSubtype(type, base);
}

static void describe(wo_kind *kind, const wo_torch_types *torch) {
    PyTypeObject *type = kind->type;
    if (wo_find_node_getters(type, &kind->autograd)) {
        kind->kind = WO_NODE_AUTOGRAD;
    } else if (is_subtype(type, torch->tensor)) {
        kind->kind = WO_NODE_TENSOR;
    } else if (is_subtype(type, torch->array)) {
        kind->kind = WO_NODE_ARRAY;
    } else if (is_subtype(type, torch->storage)) {
        kind->kind = WO_NODE_STORAGE_OBJECT;
    } else if (!is_subtype(type, &PyType_Type)) {
        kind->size = wo_native_item(type, "__sizeof__");
        if (wo_owns_descriptor(type)) kind->fileno = wo_native_item(type, "fileno");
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
    if (kind->kind == WO_NODE_AUTOGRAD) return WO_AUTOGRAD_NODE_BYTES;
    if (kind->kind == WO_NODE_TENSOR) return size + WO_TENSOR_OBJECT_BYTES;
    if (PyTuple_Check(object) || PyBytes_Check(object))
        return size + Py_SIZE(object) * type->tp_itemsize;
    if (PyList_Check(object)) return size + ((PyListObject *)object)->allocated * 8;
    if (!kind->size || PyCode_Check(object)) return size;
    return size - type->tp_basicsize + (int64_t)wo_ask_number(kind->size, object);
}
