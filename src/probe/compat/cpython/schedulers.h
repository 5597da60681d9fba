/* What runs tasks in turn: asyncio, and the greenlet package that is under gevent and eventlet.
 * Needs the GIL, and runs no Python code. */
#ifndef WO_PROBE_COMPAT_CPYTHON_SCHEDULERS_H
#define WO_PROBE_COMPAT_CPYTHON_SCHEDULERS_H

#include "probe/compat/cpython/frames.h"

/* Each is NULL if its package has not been imported. */
PyTypeObject *wo_event_loop_type(void);
PyTypeObject *wo_greenlet_type(void);
/* The stack is empty unless the greenlet has started, and waits. */
void wo_greenlet_stack_read(wo_stack *stack, PyObject *greenlet);
/* Where a coroutine or an asynchronous generator waits. Zeroed for any other object. */
wo_call wo_waiting_coroutine(PyObject *object);

#endif
