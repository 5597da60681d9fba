#include "probe/compat/cpython/greenlets.h"

#include "probe/compat/cpython/names.h"

PyTypeObject *wo_greenlet_type(void) {
    PyObject *type = wo_module_item("greenlet", "greenlet");
    return type && PyType_Check(type) ? (PyTypeObject *)type : NULL;
}

void wo_greenlet_stack_read(wo_stack *stack, PyObject *greenlet) {
    PyObject *getter = wo_native_item(wo_greenlet_type(), "gr_frame");
    PyObject *frame = getter ? Py_TYPE(getter)->tp_descr_get(getter, greenlet, NULL) : NULL;
    PyErr_Clear();
    stack->depth = 0;
    if (frame && PyFrame_Check(frame)) wo_stack_read_from(stack, (PyFrameObject *)frame);
    Py_XDECREF(frame);
}
