/* An extension whose objects do some work when asked for their size, as Arrow's tables do. */
#include <Python.h>

#include <pthread.h>
#include <sys/stat.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void hold_lock_until_needed(void) {
    pthread_mutex_lock(&lock);
    mkdir("held", 0777);
    while (access("needed", F_OK) != 0) usleep(1000);
    pthread_mutex_unlock(&lock);
}

void need_lock(void) {
    mkdir("needed", 0777);
    pthread_mutex_lock(&lock);
    pthread_mutex_unlock(&lock);
}

/* Calls the attribute `work`. */
static PyObject *size_of(PyObject *self, PyObject *Py_UNUSED(unused)) {
    PyObject *result = PyObject_CallMethod(self, "work", NULL);
    if (!result) return NULL;
    Py_DECREF(result);
    return PyLong_FromLong(64);
}

PyMODINIT_FUNC PyInit_libsized(void) {
    static PyMethodDef methods[] = {{"__sizeof__", size_of, METH_NOARGS, NULL}, {0}};
    static PyType_Slot slots[] = {{Py_tp_methods, methods}, {0}};
    static PyType_Spec spec = {"libsized.Sized", sizeof(PyObject), 0, Py_TPFLAGS_BASETYPE, slots};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "libsized"};
    PyObject *module = PyModule_Create(&definition);
    if (module) PyModule_AddObject(module, "Sized", PyType_FromSpec(&spec));
    return module;
}
