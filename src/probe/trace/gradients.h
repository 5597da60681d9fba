/* The one way to read `.grad`. PyTorch gives up the GIL half way through dropping a gradient, and
 * backward() replaces one without it. To read it then, from another thread, would free it twice. */
#ifndef WO_GRADIENTS_H
#define WO_GRADIENTS_H

#include <Python.h>
#include <stdbool.h>

/* Gives a new reference to a leaf's gradient, or NULL. False if it is not safe to look just now.
 * Needs the GIL, and torch functions off. */
bool wo_read_gradient(PyObject *tensor, PyObject **gradient);

#endif
