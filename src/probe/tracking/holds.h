/* References that the probe takes for the length of a scan. They are kept in one place, so that a
 * failed allocation cannot leave the program's objects alive. Needs the GIL. */
#ifndef WO_PROBE_TRACKING_HOLDS_H
#define WO_PROBE_TRACKING_HOLDS_H

#include <Python.h>

/* Returns the object. Needs wo_guarded(). */
PyObject *wo_hold(PyObject *object);
void wo_release_holds(void);

#endif
