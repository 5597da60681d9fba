#include "probe/compat/torch/accelerators.h"

#include <dlfcn.h>

#include "base/alloc.h"
#include "probe/compat/cpython/names.h"
#include "probe/compat/torch/abi.h"
#include "probe/compat/torch/objects.h"

enum { NO_ARGUMENT = -1 };

_Atomic(void *) wo_capturing_stream;

/* A function of torch._C, which runs no Python code. A new reference, or NULL. */
static PyObject *call(const char *name, int argument) {
    PyObject *function = wo_module_item("torch._C", name);
    if (!function || !PyCFunction_Check(function)) return NULL;
    PyObject *answer = argument == NO_ARGUMENT ? PyObject_CallNoArgs(function)
                                               : PyObject_CallFunction(function, "i", argument);
    PyErr_Clear();
    return answer;
}

static long number_of(PyObject *object) {
    long number = object && PyLong_Check(object) ? PyLong_AsLong(object) : -1;
    PyErr_Clear();
    return number;
}

/* A bool gives 0 or 1. */
static long call_for_number(const char *name, int argument) {
    PyObject *answer = call(name, argument);
    long number = number_of(answer);
    Py_XDECREF(answer);
    return number;
}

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

int wo_gpu_count(void) {
    if (wo_module_item("torch.cuda", "_initialized") != Py_True ||
        call_for_number("_cuda_isInBadFork", NO_ARGUMENT) > 0)
        return 0;
    return (int)WO_MAX(call_for_number("_cuda_getDeviceCount", NO_ARGUMENT), 0);
}

bool wo_gpu_is_in_use(int index) { return call_for_number("_cuda_hasPrimaryContext", index) > 0; }

/* NULL for the caching allocator. */
static const char *other_backend(void) {
    static char name[WO_NAME_SIZE];
    PyObject *backend = call("_cuda_getAllocatorBackend", NO_ARGUMENT);
    wo_utf8(backend, name, sizeof name);
    Py_XDECREF(backend);
    return *name && strcmp(name, "native") != 0 ? name : NULL;
}

bool wo_caching_is_switched_off(void) {
    const char *value = getenv("PYTORCH_NO_CUDA_MEMORY_CACHING");
    return value && strcmp(value, "1") == 0;
}

bool wo_records_memory_history(void) {
    return call_for_number("_cuda_isHistoryEnabled", NO_ARGUMENT) > 0;
}

const char *wo_other_gpu_allocator(void) {
    const char *backend = other_backend();
    if (backend) return backend;
    if (call_for_number("_cuda_cudaCachingAllocator_is_enabled", NO_ARGUMENT) == 0)
        return WO_NO_ALLOCATOR;
    /* Older releases obey these whatever their value, so the counters have the last word. */
    if (!getenv("PYTORCH_NO_CUDA_MEMORY_CACHING") && !getenv("PYTORCH_NO_HIP_MEMORY_CACHING"))
        return NULL;
    for (int index = wo_gpu_count(); index--;)
        if (wo_read_gpu_counters(index).reserved > 0) return NULL;
    return WO_NO_ALLOCATOR;
}

/* Older releases make the GPU that is asked about the current one. */
double wo_gpu_fraction(int index) {
    int current = (int)call_for_number("_cuda_getDevice", NO_ARGUMENT);
    if (current < 0) return 1;
    PyObject *answer = call("_cuda_getMemoryFraction", index);
    double fraction = answer && PyFloat_Check(answer) ? PyFloat_AS_DOUBLE(answer) : 1;
    Py_XDECREF(answer);
    call_for_number("_cuda_maybeExchangeDevice", current);
    return fraction;
}

static long statistic(PyObject *stats, const char *name, const char *which) {
    return number_of(wo_dict_item(wo_dict_item(wo_dict_item(stats, name), "all"), which));
}

wo_gpu_counters wo_read_gpu_counters(int index) {
    /* Another backend asks CUDA for them, and such a call could spoil the program's capture. */
    if (wo_capturing_stream && other_backend()) return (wo_gpu_counters){-1, -1, -1};
    PyObject *stats = call("_cuda_memoryStats", index);
    wo_gpu_counters counters = {statistic(stats, "allocated_bytes", "current"),
                                statistic(stats, "allocated_bytes", "peak"),
                                statistic(stats, "reserved_bytes", "current")};
    Py_XDECREF(stats);
    return counters;
}

long wo_pinned_peak(void) {
    PyObject *stats = call("_cuda_hostMemoryStats", NO_ARGUMENT);
    long peak = number_of(wo_dict_item(wo_dict_item(stats, "allocated_bytes"), "peak"));
    Py_XDECREF(stats);
    return peak;
}

const char *const *wo_started_accelerators(void) {
    static const char *const modules[] = {"torch.xpu", "torch.mtia"};
    static const char *started[WO_COUNT(modules) + 1];
    size_t count = 0;
    for (size_t i = 0; i < WO_COUNT(modules); i++)
        if (wo_module_item(modules[i], "_initialized") == Py_True)
            started[count++] = strchr(modules[i], '.') + 1;
    started[count] = NULL;
    return started;
}

const char *wo_foreign_device(PyObject *tensor, char *out, size_t size) {
    const wo_tensor_questions *ask = wo_tensor();
    if (wo_ask_number(ask->is_cpu, tensor) || wo_ask_number(ask->is_cuda, tensor) ||
        wo_ask_number(ask->is_meta, tensor))
        return "";
    PyObject *device = wo_ask(ask->device, tensor);
    PyObject *kind = device ? wo_ask(wo_type_item(Py_TYPE(device), "type"), device) : NULL;
    wo_utf8(kind, out, size);
    Py_XDECREF(kind);
    Py_XDECREF(device);
    return out;
}
