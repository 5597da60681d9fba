#include "probe/compat/cpython/names.h"

char *wo_utf8(PyObject *string, char *out, size_t size) {
    size_t used = 0;
    Py_ssize_t length = string && PyUnicode_Check(string) ? PyUnicode_GET_LENGTH(string) : 0;
    for (Py_ssize_t i = 0; i < length && used + 5 <= size; i++) {
        Py_UCS4 point = PyUnicode_READ_CHAR(string, i);
        /* A lone surrogate in this range stands for a byte of a file name. */
        if (point < 0x80 || (point >= 0xdc80 && point <= 0xdcff)) {
            out[used++] = (char)point;
            continue;
        }
        int more = 1 + (point >= 0x800) + (point >= 0x10000);
        out[used++] = (char)((0xff80U >> more) | (point >> (6 * more)));
        while (more--) out[used++] = (char)(0x80 | ((point >> (6 * more)) & 63));
    }
    out[used] = '\0';
    return out;
}

const char *wo_type_name(PyTypeObject *type) {
    const char *dot = strrchr(type->tp_name, '.');
    return dot ? dot + 1 : type->tp_name;
}

/* From 3.12 on, a built-in type's `tp_dict` is NULL: each interpreter keeps its own. */
PyObject *wo_type_dict(PyTypeObject *type) {
#if PY_MINOR_VERSION >= 12
    PyObject *dict = PyType_GetDict(type);
    Py_XDECREF(dict);
    return dict;
#else
    return type->tp_dict;
#endif
}

PyObject *wo_own_dict(PyObject *object) {
    if (!object) return NULL;
    if (PyType_Check(object)) return wo_type_dict((PyTypeObject *)object);
    PyObject **dict = _PyObject_GetDictPtr(object);
    return dict && *dict && PyDict_Check(*dict) ? *dict : NULL;
}

PyObject *wo_dict_item(PyObject *dict, const char *key) {
    return dict && PyDict_Check(dict) ? PyDict_GetItemString(dict, key) : NULL;
}

PyObject *wo_type_item(PyTypeObject *type, const char *name) {
    PyObject *bases = type ? type->tp_mro : NULL;
    for (Py_ssize_t i = 0; bases && i < PyTuple_GET_SIZE(bases); i++) {
        PyObject *item = wo_dict_item(wo_own_dict(PyTuple_GET_ITEM(bases, i)), name);
        if (item) return item;
    }
    return NULL;
}

PyObject *wo_native_item(PyTypeObject *type, const char *name) {
    for (; type && type != &PyBaseObject_Type; type = type->tp_base) {
        PyObject *item = wo_dict_item(wo_type_dict(type), name);
        if (item &&
            (Py_IS_TYPE(item, &PyMethodDescr_Type) || Py_IS_TYPE(item, &PyGetSetDescr_Type)))
            return item;
    }
    return NULL;
}

PyObject *wo_module_item(const char *module, const char *name) {
    return wo_dict_item(wo_own_dict(wo_dict_item(PyImport_GetModuleDict(), module)), name);
}

PyTypeObject *wo_base_named(PyTypeObject *type, const char *name) {
    while (type && strcmp(type->tp_name, name) != 0) type = type->tp_base;
    return type;
}

Py_ssize_t wo_length(PyObject *object) {
    if (PyList_Check(object) || PyTuple_Check(object)) return Py_SIZE(object);
    if (PyDict_Check(object)) return PyDict_GET_SIZE(object);
    if (!Py_TYPE(object)->tp_as_sequence || !Py_TYPE(object)->tp_as_sequence->sq_length) return -1;
    if (PyAnySet_Check(object)) return PySet_GET_SIZE(object);
    PyTypeObject *deque = wo_base_named(Py_TYPE(object), "collections.deque");
    return deque ? deque->tp_as_sequence->sq_length(object) : -1;
}
