#include "probe/compat/torch/autograd.h"

#include "probe/compat/cpython/names.h"
#include "probe/compat/torch/objects.h"

/* `_raw_saved_x` gives what was saved as it lies. `_saved_x` would run unpack hooks, and with them
 * a checkpoint's whole recomputation. */
bool wo_find_node_getters(PyTypeObject *type, wo_node_getters *getters) {
    getters->next_functions = wo_native_item(type, "next_functions");
    if (!getters->next_functions) return false;
    getters->sequence = wo_native_item(type, "_sequence_nr");
    getters->variable = wo_native_item(type, "variable");
    for (; type; type = type->tp_base)
        for (PyGetSetDef *slot = type->tp_getset; slot && slot->name; slot++)
            if (strncmp(slot->name, "_raw_saved_", strlen("_raw_saved_")) == 0)
                WO_PUSH(getters->saved, wo_dict_item(wo_type_dict(type), slot->name));
    return true;
}

static PyObject *data_getter(PyObject *slot) {
    return wo_dict_item(wo_type_dict(Py_TYPE(slot)), "data");
}

PyObject *wo_saved_slot_data(PyObject *slot) { return wo_ask(data_getter(slot), slot); }

/* The slot is pybind11's wrapper, which starts with a pointer to a SavedVariable, and that starts
 * with its tensor. Only finished releases come here, so the layout cannot change. */
bool wo_saved_slot_is_plain(PyObject *slot) {
    if (data_getter(slot)) return false;
    const void *empty_tensor = wo_torch_native.empty_tensor;
    const void *const *variable = *(const void *const *const *)(slot + 1);
    return empty_tensor && variable && *variable != empty_tensor;
}

static bool is_packed(PyObject *slot) {
    return wo_ask(wo_dict_item(wo_type_dict(Py_TYPE(slot)), "unpack_hook"), slot);
}

bool wo_has_packed_slot(const wo_node_getters *getters, PyObject *node) {
    WO_EACH (getter, getters->saved) {
        PyObject *slots = wo_ask(*getter, node);
        if (slots && !PyTuple_Check(slots) && is_packed(slots)) return true;
        for (Py_ssize_t i = 0; slots && PyTuple_Check(slots) && i < PyTuple_GET_SIZE(slots); i++)
            if (is_packed(PyTuple_GET_ITEM(slots, i))) return true;
    }
    return false;
}

/* `_raw_saved_x` goes with `_saved_x`, or in a Function written in Python with `saved_x`. */
PyObject *wo_unpack_saved(PyObject *raw_getter, PyObject *node) {
    const char *name = ((PyGetSetDescrObject *)raw_getter)->d_getset->name + strlen("_raw");
    PyObject *members = wo_type_dict(PyDescr_TYPE(raw_getter)),
             *getter = wo_dict_item(members, name);
    return wo_ask(getter ? getter : wo_dict_item(members, name + 1), node);
}
