/* Reading strings and namespaces without running Python code. References are borrowed. */
#ifndef WO_PROBE_COMPAT_CPYTHON_NAMES_H
#define WO_PROBE_COMPAT_CPYTHON_NAMES_H

#include <Python.h>
#include <stdbool.h>

enum { WO_NAME_SIZE = 256, WO_PATH_SIZE = 2048 };

/* Copies a str as UTF-8, cut to fit, and returns `out`. Anything else gives "". It allocates
 * nothing, so a hook may call it without the GIL on a string that is kept alive. */
char *wo_utf8(PyObject *string, char *out, size_t size);

/* The type's name without its module. */
const char *wo_type_name(PyTypeObject *type);

/* What the type itself defines. It needs the GIL. */
PyObject *wo_type_dict(PyTypeObject *type);

/* The rest need the GIL, accept NULL, and leave no error set. */

/* An object's own dict, or NULL. */
PyObject *wo_own_dict(PyObject *object);
PyObject *wo_dict_item(PyObject *dict, const char *key);
/* What a type or one of its bases defines under that name. */
PyObject *wo_type_item(PyTypeObject *type, const char *name);
/* The first such method or getter that is written in C: a subclass's own must not run. */
PyObject *wo_native_item(PyTypeObject *type, const char *name);
/* The base of that C name, such as "collections.deque", or NULL. */
PyTypeObject *wo_base_named(PyTypeObject *type, const char *name);
/* The length of a list, tuple, dict, set or deque, whatever its subclass says; else -1. */
Py_ssize_t wo_length(PyObject *object);
/* A global of a module that is already imported. */
PyObject *wo_module_item(const char *module, const char *name);

#endif
