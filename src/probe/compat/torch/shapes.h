/* The shapes of tensors that Python has. Needs the GIL, and leaves no error set. */
#ifndef WO_PROBE_COMPAT_TORCH_SHAPES_H
#define WO_PROBE_COMPAT_TORCH_SHAPES_H

#include <Python.h>
#include <stdbool.h>

#include "recording/schema.h"

/* Whether torch.jit is tracing this thread. It would record any question about a size. */
bool wo_is_tracing(void);
/* Unknown for anything but a plain, dense tensor. Needs torch functions off, and no tracing. */
wo_shape wo_shape_of(PyObject *tensor);

#endif
