/* What the probe does not see, so that a report never takes it for healthy. A gap stays in the
 * recording once it has been found. Everything needs the GIL and wo_guarded(). */
#ifndef WO_PROBE_OUTPUT_GAPS_H
#define WO_PROBE_OUTPUT_GAPS_H

#include <Python.h>

/* For a new recording. What the GPUs' counters have beyond the ledger by now is from before it. */
void wo_gaps_begin(void);
/* Checks the hooks, and holds the ledger against PyTorch's own counters. */
void wo_find_gaps(void);
/* Now and then in a loop: does the count of pinned memory rise by more than the hooks saw? */
void wo_check_pinned_memory(void);
/* For a model's parameter, a plain tensor. Torch functions must be off. */
void wo_check_device_of(PyObject *parameter);

#endif
