/* whyoom._diff: from two peaks' lines and modules to what changed. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "diff/changes.h"

typedef struct {
    PyObject *lines, *modules;
    int lines_cut, modules_cut;
    wo_shares shares;
} side;

typedef struct {
    side before, after;
    wo_buffer json;
} job;

static int64_t bounded(long long number) { return WO_MAX(WO_MIN(number, WO_LARGEST_SHARE), 0); }

/* False, with an error set, if a row has another shape. */
static bool read_side(side *self) {
    long long number, bytes;
    self->shares = (wo_shares){.lines_cut = self->lines_cut, .modules_cut = self->modules_cut};
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(self->lines); i++) {
        wo_line_share line = {0};
        if (!PyArg_ParseTuple(PyList_GET_ITEM(self->lines, i), "sLssssL", &line.file, &number,
                              &line.function, &line.source, &line.code, &line.part, &bytes))
            return false;
        line.line = bounded(number);
        line.bytes = bounded(bytes);
        WO_PUSH(self->shares.lines, line);
    }
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(self->modules); i++) {
        const char *name;
        if (!PyArg_ParseTuple(PyList_GET_ITEM(self->modules, i), "sL", &name, &bytes)) return false;
        WO_PUSH(self->shares.modules, (wo_module_share){name, bounded(bytes)});
    }
    return true;
}

static void compare(void *argument) {
    job *self = argument;
    if (read_side(&self->before) && read_side(&self->after))
        wo_write_changes(&self->json, &self->before.shares, &self->after.shares);
}

static void free_side(side *self) {
    WO_FREE(self->shares.lines);
    WO_FREE(self->shares.modules);
}

static PyObject *changes(PyObject *Py_UNUSED(module), PyObject *arguments) {
    job self = {0};
    side *old = &self.before, *new = &self.after;
    if (!PyArg_ParseTuple(arguments, "(O!O!pp)(O!O!pp)", &PyList_Type, &old->lines, &PyList_Type,
                          &old->modules, &old->lines_cut, &old->modules_cut, &PyList_Type,
                          &new->lines, &PyList_Type, &new->modules, &new->lines_cut,
                          &new->modules_cut))
        return NULL;
    PyObject *result = NULL;
    if (!wo_guarded(compare, &self))
        PyErr_NoMemory();
    else if (!PyErr_Occurred())
        result = PyUnicode_DecodeUTF8(self.json.at, (Py_ssize_t)self.json.len, "replace");
    free_side(old);
    free_side(new);
    wo_buffer_free(&self.json);
    return result;
}

static PyMethodDef functions[] = {{"changes", changes, METH_VARARGS, NULL}, {0}};

PyMODINIT_FUNC PyInit__diff(void) {
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "whyoom._diff",
                                 .m_methods = functions};
    return PyModuleDef_Init(&module);
}
