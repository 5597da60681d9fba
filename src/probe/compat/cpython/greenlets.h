/* The greenlet package, on which gevent and eventlet run. Needs the GIL, and runs no Python code.
 */
#ifndef WO_PROBE_COMPAT_CPYTHON_GREENLETS_H
#define WO_PROBE_COMPAT_CPYTHON_GREENLETS_H

#include "probe/compat/cpython/frames.h"

/* NULL if the package has not been imported. */
PyTypeObject *wo_greenlet_type(void);
/* The stack is empty unless the greenlet has started, and waits. */
void wo_greenlet_stack_read(wo_stack *stack, PyObject *greenlet);

#endif
