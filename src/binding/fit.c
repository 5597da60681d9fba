/* whyoom._fit: from a trial run's recordings to whether the job fits a GPU. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "fit/verdict.h"

typedef struct {
    PyObject *files;
    wo_fit_gpu target;
    wo_recording *recordings;
    size_t opened;
    const char *error;
    wo_buffer json;
} job;

static void judge(void *argument) {
    job *self = argument;
    size_t count = (size_t)PyList_GET_SIZE(self->files);
    self->recordings = WO_NEW(wo_recording, count);
    while (self->opened < count && !self->error) {
        PyObject *bytes = PyList_GET_ITEM(self->files, self->opened);
        wo_recording *recording = &self->recordings[self->opened++];
        self->error = PyBytes_Check(bytes)
                          ? wo_recording_decode(recording, PyBytes_AS_STRING(bytes),
                                                (size_t)PyBytes_GET_SIZE(bytes))
                          : "it is not bytes";
    }
    if (!self->error) wo_write_verdict(&self->json, self->recordings, count, &self->target);
}

static PyObject *verdict(PyObject *Py_UNUSED(module), PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"recordings", "capacity",       "generation",
                            "expandable", "max_split_size", NULL};
    job self = {0};
    long capacity, max_split_size = 0;
    int generation = 0, expandable = 0;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O!l|$ipl", names, &PyList_Type,
                                     &self.files, &capacity, &generation, &expandable,
                                     &max_split_size))
        return NULL;
    self.target =
        (wo_fit_gpu){capacity,
                     generation,
                     {.max_split_size = (uint64_t)max_split_size, .expandable = expandable}};
    PyObject *result = NULL;
    if (!wo_guarded(judge, &self))
        PyErr_NoMemory();
    else if (self.error)
        PyErr_SetString(PyExc_ValueError, self.error);
    else
        result = PyUnicode_FromString(wo_buffer_text(&self.json));
    while (self.opened) wo_recording_free(&self.recordings[--self.opened]);
    free(self.recordings);
    wo_buffer_free(&self.json);
    return result;
}

static PyMethodDef functions[] = {
    {"verdict", (PyCFunction)(void (*)(void))verdict, METH_VARARGS | METH_KEYWORDS, NULL},
    {0},
};

PyMODINIT_FUNC PyInit__fit(void) {
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "whyoom._fit",
                                 .m_methods = functions};
    return PyModuleDef_Init(&module);
}
