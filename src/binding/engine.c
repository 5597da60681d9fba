/* whyoom._engine: from a job's recordings to the facts of its report. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "engine/report.h"

typedef struct {
    PyObject *recordings;
    wo_ending ending;
    wo_recorded *processes;
    size_t opened;
    const char *error;
    wo_buffer json;
} job;

static void write_report(void *argument) {
    job *self = argument;
    size_t count = (size_t)PyList_GET_SIZE(self->recordings);
    self->processes = WO_NEW(wo_recorded, count);
    while (self->opened < count && !self->error) {
        PyObject *bytes = PyList_GET_ITEM(self->recordings, self->opened);
        wo_recorded *process = &self->processes[self->opened++];
        self->error = PyBytes_Check(bytes) ? wo_recorded_open(process, PyBytes_AS_STRING(bytes),
                                                              (size_t)PyBytes_GET_SIZE(bytes))
                                           : "it is not bytes";
    }
    if (!self->error) wo_write_report(&self->json, self->processes, count, self->ending);
}

static PyObject *report(PyObject *Py_UNUSED(module), PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"recordings", "ended", "running", "status", "oom_killed", NULL};
    job self = {0};
    int ended = 0, running = 0, status = 0, oom_killed = 0;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O!|$ppip", names, &PyList_Type,
                                     &self.recordings, &ended, &running, &status, &oom_killed))
        return NULL;
    self.ending = (wo_ending){ended, running, status, oom_killed};
    PyObject *result = NULL;
    if (!wo_guarded(write_report, &self)) {
        PyErr_NoMemory();
    } else if (self.error) {
        PyObject *details = Py_BuildValue("sn", self.error, (Py_ssize_t)self.opened - 1);
        if (details) PyErr_SetObject(PyExc_ValueError, details);
        Py_XDECREF(details);
    } else {
        result = PyUnicode_DecodeUTF8(self.json.at, (Py_ssize_t)self.json.len, "replace");
    }
    while (self.opened) wo_recorded_free(&self.processes[--self.opened]);
    free(self.processes);
    wo_buffer_free(&self.json);
    return result;
}

static int add_constants(PyObject *module) {
    return PyModule_AddIntConstant(module, "RECORDING_LIMIT", (long)WO_RECORDING_LIMIT);
}

static PyMethodDef functions[] = {
    {"report", (PyCFunction)(void (*)(void))report, METH_VARARGS | METH_KEYWORDS, NULL},
    {0},
};

static PyModuleDef_Slot slots[] = {{Py_mod_exec, (void *)add_constants}, {0}};

PyMODINIT_FUNC PyInit__engine(void) {
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "whyoom._engine",
                                 .m_methods = functions, .m_slots = slots};
    return PyModuleDef_Init(&module);
}
