#include "probe/compat/cpython/stdlib_objects.h"

#include "base/alloc.h"
#include "probe/compat/cpython/names.h"

/* Drops the new reference, and clears any error. -1 unless it is an int. */
static long take_number(PyObject *answer) {
    long number = answer && PyLong_Check(answer) ? PyLong_AsLong(answer) : -1;
    Py_XDECREF(answer);
    PyErr_Clear();
    return number;
}

PyObject *wo_import_code(void) {
    PyObject *importer = wo_module_item("_frozen_importlib", "_find_and_load");
    return importer && PyFunction_Check(importer) ? PyFunction_GET_CODE(importer) : NULL;
}

PyObject *wo_cached_lines(const char *file) {
    PyObject *entry = wo_dict_item(wo_module_item("linecache", "cache"), file);
    return entry && PyTuple_Check(entry) && PyTuple_GET_SIZE(entry) >= 3
               ? PyTuple_GET_ITEM(entry, 2)
               : NULL;
}

static PyObject *atexit_function(const char *name) {
    PyObject *function = wo_module_item("atexit", name);
    return function && PyCFunction_Check(function) ? function : NULL;
}

long wo_exit_callback_count(void) {
    PyObject *function = atexit_function("_ncallbacks");
    return take_number(function ? PyObject_CallNoArgs(function) : NULL);
}

PyObject *wo_exit_callback_clearer(void) { return atexit_function("_clear"); }

bool wo_is_thread_local_type(const PyTypeObject *type) {
    return strcmp(type->tp_name, "_thread._local") == 0;
}

bool wo_owns_descriptor(PyTypeObject *type) {
    return wo_base_named(type, "_io.FileIO") || wo_base_named(type, "_socket.socket");
}

/* cache_info() would run bytecode, but the function cache_parameters closes over the same bound. */
static int64_t bound_of_cache(PyObject *cache) {
    PyObject *function = wo_dict_item(wo_own_dict(cache), "cache_parameters");
    PyObject *cells =
        function && PyFunction_Check(function) ? PyFunction_GET_CLOSURE(function) : NULL;
    PyObject *maxsize = cells ? PyCell_GET(PyTuple_GET_ITEM(cells, 0)) : NULL;
    return maxsize && PyLong_Check(maxsize) ? PyLong_AsLongLong(maxsize) : 0;
}

int64_t wo_container_capacity(PyObject *container) {
    PyTypeObject *type = wo_base_named(Py_TYPE(container), "collections.deque");
    if (type) {
        PyObject *getter = wo_type_item(type, "maxlen");
        return WO_MAX(take_number(Py_TYPE(getter)->tp_descr_get(getter, container, NULL)), 0);
    }
    type = wo_base_named(Py_TYPE(container), "functools._lru_cache_wrapper");
    return type ? bound_of_cache(container) : 0;
}
