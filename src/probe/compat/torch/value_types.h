#ifndef WO_PROBE_COMPAT_TORCH_VALUE_TYPES_H
#define WO_PROBE_COMPAT_TORCH_VALUE_TYPES_H

#include <Python.h>

/* A WO_TYPE_ of the recording. Needs the GIL. It may turn torch functions off, and leaves it to the
 * caller to restore them. */
int wo_value_type(PyObject *value);

#endif
