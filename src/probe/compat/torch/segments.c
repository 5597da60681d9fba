#include "probe/compat/torch/segments.h"

#include "probe/compat/cpython/names.h"
#include "probe/compat/torch/accelerators.h"
#include "probe/compat/torch/objects.h"

static uint64_t number_of(PyObject *object) {
    return object && PyLong_Check(object) ? PyLong_AsUnsignedLongLongMask(object) : 0;
}

static uint64_t field(PyObject *dict, const char *name) {
    return number_of(wo_dict_item(dict, name));
}

/* A pool's id is two counters, of which one is 0. */
static uint64_t pool_key(PyObject *id) {
    if (!id || !PyTuple_Check(id) || PyTuple_GET_SIZE(id) != 2) return 0;
    return number_of(PyTuple_GET_ITEM(id, 0)) << 32 | number_of(PyTuple_GET_ITEM(id, 1));
}

static Py_ssize_t length_of(PyObject *list) {
    return list && PyList_Check(list) ? PyList_GET_SIZE(list) : 0;
}

static void add_segment(wo_gpu_segments *self, PyObject *segment) {
    int gpu = (int)field(segment, "device");
    WO_PUSH(self->segments,
            (wo_gpu_segment){.gpu = gpu,
                             .stream = field(segment, "stream"),
                             .pool = pool_key(wo_dict_item(segment, "segment_pool_id")),
                             .size = (int64_t)field(segment, "total_size"),
                             .allocated = (int64_t)field(segment, "allocated_size"),
                             .expandable = field(segment, "is_expandable")});
    PyObject *blocks = wo_dict_item(segment, "blocks");
    uintptr_t address = field(segment, "address");
    for (Py_ssize_t i = 0; i < length_of(blocks); i++) {
        PyObject *block = PyList_GET_ITEM(blocks, i), *state = wo_dict_item(block, "state");
        uint64_t size = field(block, "size");
        if (state && PyUnicode_Check(state) &&
            PyUnicode_CompareWithASCIIString(state, "active_allocated") == 0)
            WO_PUSH(self->blocks, (wo_gpu_block){gpu, address, size});
        address += size;
    }
}

/* Later releases take the pool to look at, or None for all. */
static PyObject *take_snapshot(void) {
    PyObject *function = wo_module_item("torch._C", "_cuda_memorySnapshot");
    if (!function || !PyCFunction_Check(function)) return NULL;
    PyObject *snapshot = PyCFunction_GetFlags(function) & METH_NOARGS
                             ? PyObject_CallNoArgs(function)
                             : PyObject_CallOneArg(function, Py_None);
    PyErr_Clear();
    return snapshot;
}

wo_gpu_segments wo_read_gpu_segments(void) {
    wo_gpu_segments self = {0};
    if (!wo_gpu_count() || wo_other_gpu_allocator() || wo_records_memory_history()) return self;
    PyObject *snapshot = take_snapshot(), *segments = wo_dict_item(snapshot, "segments");
    for (Py_ssize_t i = 0; i < length_of(segments); i++)
        add_segment(&self, PyList_GET_ITEM(segments, i));
    Py_XDECREF(snapshot);
    return self;
}

void wo_gpu_segments_free(wo_gpu_segments *self) {
    WO_FREE(self->segments);
    WO_FREE(self->blocks);
}

PyTypeObject *wo_cuda_graph_type(void) {
    PyObject *type = wo_module_item("torch._C", "_CUDAGraph");
    return type && PyType_Check(type) ? (PyTypeObject *)type : NULL;
}

uint64_t wo_cuda_graph_pool(PyObject *graph) {
    return pool_key(wo_ask(wo_type_item(wo_cuda_graph_type(), "pool"), graph));
}
