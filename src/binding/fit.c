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

static bool read_divisions(PyObject *tuple, wo_cache_settings *settings) {
    for (Py_ssize_t band = 0; band < WO_MIN(PyTuple_GET_SIZE(tuple), WO_DIVISION_BANDS); band++)
        settings->divisions[band] = (uint32_t)PyLong_AsUnsignedLong(PyTuple_GET_ITEM(tuple, band));
    return !PyErr_Occurred();
}

static PyObject *verdict(PyObject *Py_UNUSED(module), PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"recordings", "capacity",  "generation",   "allocator",
                            "workspace",  "simulated", "failing_step", NULL};
    job self = {0};
    wo_fit_gpu *gpu = &self.target;
    wo_cache_settings *settings = &gpu->settings;
    int expandable;
    PyObject *divisions;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O!li(pkkkO!)l(ll)l", names, &PyList_Type,
                                     &self.files, &gpu->capacity, &gpu->generation, &expandable,
                                     &settings->max_split_size, &settings->large_segment,
                                     &settings->max_rounding, &PyTuple_Type, &divisions,
                                     &gpu->workspace, &gpu->simulated_capacity,
                                     &gpu->simulated_context, &gpu->failing_step) ||
        !read_divisions(divisions, settings))
        return NULL;
    settings->expandable = expandable;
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
