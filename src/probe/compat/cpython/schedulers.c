#include "probe/compat/cpython/schedulers.h"

#include "probe/compat/cpython/names.h"

static PyTypeObject *type_in(const char *module, const char *name) {
    PyObject *type = wo_module_item(module, name);
    return type && PyType_Check(type) ? (PyTypeObject *)type : NULL;
}

PyTypeObject *wo_event_loop_type(void) { return type_in("asyncio.events", "AbstractEventLoop"); }

PyTypeObject *wo_greenlet_type(void) { return type_in("greenlet", "greenlet"); }

void wo_greenlet_stack_read(wo_stack *stack, PyObject *greenlet) {
    PyObject *getter = wo_native_item(wo_greenlet_type(), "gr_frame");
    PyObject *frame = getter ? Py_TYPE(getter)->tp_descr_get(getter, greenlet, NULL) : NULL;
    PyErr_Clear();
    stack->depth = 0;
    if (frame && PyFrame_Check(frame)) wo_stack_read_from(stack, (PyFrameObject *)frame);
    Py_XDECREF(frame);
}

wo_call wo_waiting_coroutine(PyObject *object) {
    if (!object || !(PyCoro_CheckExact(object) || PyAsyncGen_CheckExact(object)))
        return (wo_call){0};
#if PY_MINOR_VERSION == 10
    object = (PyObject *)((PyGenObject *)object)->gi_frame;
#endif
    wo_frame *frame = object ? wo_frame_inside(object) : NULL;
    return frame ? wo_resting_call(frame) : (wo_call){0};
}
