/* whyoom._probe: the probe, as the module that the program's process loads. */
#define PY_SSIZE_T_CLEAN
#include "probe/attachment.h"
#include "probe/requests.h"
#include "probe/session.h"

#include "probe/hooks/gpu_switches.h"

static PyObject *start(PyObject *Py_UNUSED(module), PyObject *arguments, PyObject *keywords) {
    static char *names[] = {
        "folder", "package_marks", "library_paths", "own_paths", "limit", "helper", NULL};
    PyObject *folder;
    wo_owners owners;
    long limit = 0;
    int helper = 0;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O&O!O!O!|$lp", names,
                                     PyUnicode_FSConverter, &folder, &PyList_Type,
                                     &owners.package_marks, &PyList_Type, &owners.library_paths,
                                     &PyList_Type, &owners.own_paths, &limit, &helper))
        return NULL;
    wo_session_start(&(wo_options){
        .folder = PyBytes_AS_STRING(folder), .owners = owners, .limit = limit, .helper = helper});
    Py_DECREF(folder);
    Py_RETURN_NONE;
}

static PyObject *attach(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *lock, *folder;
    wo_options options = {.attached = true};
    wo_owners *owners = &options.owners;
    int helper, forked;
    if (!PyArg_ParseTuple(arguments, "O&O&O!O!O!kpp", PyUnicode_FSConverter, &lock,
                          PyUnicode_FSConverter, &folder, &PyList_Type, &owners->package_marks,
                          &PyList_Type, &owners->library_paths, &PyList_Type, &owners->own_paths,
                          &options.main_thread, &helper, &forked))
        return NULL;
    options.folder = PyBytes_AS_STRING(folder);
    options.helper = helper;
    options.forked = forked;
    const char *failure = wo_attach(&options, PyBytes_AS_STRING(lock));
    Py_DECREF(lock);
    Py_DECREF(folder);
    return failure ? PyUnicode_DecodeFSDefault(failure) : Py_NewRef(Py_None);
}

static PyObject *is_new(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    static int calls;
    return PyBool_FromLong(!calls++);
}

static PyObject *stay_attached(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    wo_stay_attached();
    Py_RETURN_NONE;
}

static PyObject *attached_by(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return wo_attached_by() ? PyUnicode_DecodeFSDefault(wo_attached_by()) : Py_NewRef(Py_None);
}

static PyObject *stop(PyObject *Py_UNUSED(module), PyObject *died_of_memory) {
    wo_session_stop(died_of_memory == Py_True);
    Py_RETURN_NONE;
}

static PyObject *after_fork(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    wo_session_after_fork();
    wo_attachment_after_fork();
    Py_RETURN_NONE;
}

static PyObject *note_import(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    wo_session_note_import();
    Py_RETURN_NONE;
}

static PyObject *stand_in_for_gpu(PyObject *Py_UNUSED(module), PyObject *size) {
    size_t bytes = PyLong_AsSize_t(size);
    if (PyErr_Occurred()) return NULL;
    wo_stand_in_for_gpu(bytes);
    Py_RETURN_NONE;
}

static PyObject *is_on(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return PyBool_FromLong(wo_probe.on);
}

static PyObject *take_level(PyObject *Py_UNUSED(module), PyObject *on_gpus) {
    long live, high;
    wo_ledger_take_level(&wo_probe.ledger, on_gpus == Py_True, &live, &high);
    return Py_BuildValue("ll", live, high);
}

static PyObject *adopt(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    wo_request_existing_tensors();
    Py_RETURN_NONE;
}

static PyObject *answer(const wo_question *question) {
    wo_buffer bytes = {0};
    PyObject *result = wo_request_recording(question, &bytes)
                           ? PyBytes_FromStringAndSize(bytes.at, (Py_ssize_t)bytes.len)
                           : Py_NewRef(Py_None);
    wo_buffer_free(&bytes);
    return result;
}

static PyObject *recording(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return answer(NULL);
}

static PyObject *holders(PyObject *Py_UNUSED(module), PyObject *tensor) {
    return answer(&(wo_question){.subject = tensor});
}

static PyObject *inventory(PyObject *Py_UNUSED(module), PyObject *arguments) {
    wo_question question = {0};
    if (!PyArg_ParseTuple(arguments, "O!O!O!", &PyDict_Type, &question.roots, &PyDict_Type,
                          &question.machinery, &PyDict_Type, &question.hidden))
        return NULL;
    return answer(&question);
}

static PyMethodDef functions[] = {
    {"start", (PyCFunction)(void (*)(void))start, METH_VARARGS | METH_KEYWORDS, NULL},
    {"attach", attach, METH_VARARGS, NULL},
    {"is_new", is_new, METH_NOARGS, NULL},
    {"stay_attached", stay_attached, METH_NOARGS, NULL},
    {"attached_by", attached_by, METH_NOARGS, NULL},
    {"stop", stop, METH_O, NULL},
    {"after_fork", after_fork, METH_NOARGS, NULL},
    {"note_import", note_import, METH_NOARGS, NULL},
    {"stand_in_for_gpu", stand_in_for_gpu, METH_O, NULL},
    {"is_on", is_on, METH_NOARGS, NULL},
    {"take_level", take_level, METH_O, NULL},
    {"adopt", adopt, METH_NOARGS, NULL},
    {"recording", recording, METH_NOARGS, NULL},
    {"holders", holders, METH_O, NULL},
    {"inventory", inventory, METH_VARARGS, NULL},
    {0},
};

PyMODINIT_FUNC PyInit__probe(void) {
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "whyoom._probe",
                                 .m_methods = functions};
    return PyModuleDef_Init(&module);
}
