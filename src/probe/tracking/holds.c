#include "probe/tracking/holds.h"

#include "base/vec.h"

static WO_VEC(PyObject *) held;

PyObject *wo_hold(PyObject *object) {
    WO_PUSH(held, object);
    return Py_NewRef(object);
}

void wo_release_holds(void) {
    while (held.len) {
        PyObject *object = WO_POP(held);
        Py_DECREF(object);
    }
    WO_FREE(held);
}
