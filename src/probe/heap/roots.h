/* The variables that the heap hangs from: every thread's frames, and every module. */
#ifndef WO_PROBE_HEAP_ROOTS_H
#define WO_PROBE_HEAP_ROOTS_H

#include "probe/heap/graph.h"

#include "probe/tracking/loops.h"

/* `loop`, which may be NULL, is running on this thread. It says which variables are transient. */
void wo_heap_add_roots(wo_heap *heap, const wo_loop *loop);
/* An optimizer is nearer to the parameters than their model is, but they are the model's. */
void wo_heap_put_models_first(wo_heap *heap);
/* Marks what the user's running line reads. Needs the graph. */
void wo_heap_mark_feeds(wo_heap *heap);
/* Does nothing if `value` is NULL. */
void wo_heap_add_variable(wo_heap *heap, wo_variable variable, PyObject *value);

#endif
