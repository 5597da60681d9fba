/* The layouts of CPython's objects and garbage collector, for 3.10 to 3.14. Everything needs the
 * GIL. */
#ifndef WO_PROBE_COMPAT_CPYTHON_COLLECTOR_H
#define WO_PROBE_COMPAT_CPYTHON_COLLECTOR_H

#include <Python.h>
#include <stdbool.h>

enum { WO_NUMBER_BYTES = 32, WO_STRING_HEADER_BYTES = 49 };
/* Python hands anything larger to malloc. */
enum { WO_LARGEST_PYTHON_BLOCK = 512 };

/* For an object whose block has not been freed: false if it lies dead on a free list. */
bool wo_is_alive(PyObject *object);
/* Where the allocator's block for this object starts. */
const void *wo_object_block(PyObject *object);
/* Whether the collector's lists are laid out as declared here. Until they have been found so,
 * nothing below does anything. */
bool wo_gc_check(void);
/* Keeps the probe's own allocations from starting a collection. Whether collection is enabled stays
 * the program's business. False if there is nothing to resume. */
bool wo_gc_pause(void);
void wo_gc_resume(void);
/* Visits every object that the collector tracks, frozen ones too. Unlike gc.get_objects() it writes
 * to none, so a forked child copies no page. `visit` must neither make nor free an object. */
void wo_gc_each(void (*visit)(PyObject *, void *), void *argument);

#endif
