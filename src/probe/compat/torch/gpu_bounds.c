#include "probe/compat/torch/gpu_bounds.h"

#include <dlfcn.h>

#include "probe/compat/cpython/names.h"
#include "probe/compat/torch/abi.h"

static bool opens(const char *library, int flags) {
    bool found = dlopen(library, RTLD_LAZY | flags);
    dlerror();
    return found;
}

bool wo_gpu_is_in_sight(void) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (visible && (!*visible || strcmp(visible, "-1") == 0)) return false;
    return (opens(WO_LIBC10_CUDA, RTLD_NOLOAD) && opens("libcuda.so.1", 0)) ||
           opens(WO_LIBC10_HIP, RTLD_NOLOAD);
}

/* A function of torch._C, with a tuple of arguments as Py_BuildValue() makes it. A new reference,
 * or NULL. */
static PyObject *call(const char *name, const char *format, ...) {
    PyObject *function = wo_module_item("torch._C", name);
    if (!function || !PyCFunction_Check(function)) return NULL;
    va_list values;
    va_start(values, format);
    PyObject *arguments = Py_VaBuildValue(format, values);
    va_end(values);
    PyObject *answer = arguments ? PyObject_CallObject(function, arguments) : NULL;
    Py_XDECREF(arguments);
    PyErr_Clear();
    return answer;
}

/* Older releases make the GPU that is asked about the current one. */
double wo_gpu_fraction(int index) {
    PyObject *current = call("_cuda_getDevice", "()");
    if (!current) return 1;
    PyObject *answer = call("_cuda_getMemoryFraction", "(i)", index);
    double fraction = answer && PyFloat_Check(answer) ? PyFloat_AS_DOUBLE(answer) : 1;
    Py_XDECREF(answer);
    Py_XDECREF(call("_cuda_maybeExchangeDevice", "(O)", current));
    Py_DECREF(current);
    return fraction;
}
