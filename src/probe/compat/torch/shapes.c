#include "probe/compat/torch/shapes.h"

#include "probe/compat/cpython/names.h"
#include "probe/compat/torch/objects.h"

bool wo_is_tracing(void) {
    PyObject *function = wo_module_item("torch._C", "_is_tracing");
    PyObject *answer =
        function && PyCFunction_Check(function) ? PyObject_CallNoArgs(function) : NULL;
    PyErr_Clear();
    bool tracing = answer != Py_False;
    Py_XDECREF(answer);
    return tracing;
}

wo_shape wo_shape_of(PyObject *tensor) {
    const wo_tensor_questions *ask = wo_tensor();
    wo_shape shape = {0};
    if (!wo_is(tensor, wo_torch()->tensor) || wo_overrides_dispatch(tensor) ||
        wo_ask_number(ask->is_nested, tensor) || !wo_tensor_address(tensor))
        return shape;
    PyObject *sizes = wo_ask(ask->shape, tensor), *dtype = wo_ask(ask->dtype, tensor);
    if (sizes && dtype && PyTuple_Check(sizes) && PyTuple_GET_SIZE(sizes) <= WO_MOST_DIMENSIONS) {
        /* A dtype's first member is its number. */
        shape.type = *(const uint8_t *)(dtype + 1) + 1;
        for (; shape.rank < PyTuple_GET_SIZE(sizes); shape.rank++) {
            PyObject *size = PyTuple_GET_ITEM(sizes, shape.rank);
            shape.sizes[shape.rank] = PyLong_CheckExact(size) ? PyLong_AsLongLong(size) : 0;
        }
    }
    Py_XDECREF(sizes);
    Py_XDECREF(dtype);
    return shape;
}
