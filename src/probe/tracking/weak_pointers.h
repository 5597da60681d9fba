/* Pointers to Python objects that keep nothing alive and turn NULL when the object is freed.
 * Weak references cannot do this: lists take none, and PyTorch refuses to swap a tensor that has
 * one. Everything needs the GIL. */
#ifndef WO_PROBE_TRACKING_WEAK_POINTERS_H
#define WO_PROBE_TRACKING_WEAK_POINTERS_H

#include "probe/compat/cpython/collector.h"

/* `*pointer` must stay where it is until it is disarmed. It is made NULL at once if there is no
 * room for it, or if frees are not being seen. */
void wo_weak_pointer_arm(PyObject **pointer);
void wo_weak_pointer_disarm(PyObject **pointer);
/* The object, unless it has been freed or lies dead on a free list. */
static inline PyObject *wo_if_alive(PyObject *object) {
    return object && wo_is_alive(object) ? object : NULL;
}

/* Python's allocator is about to free this block. */
void wo_weak_pointers_clear_block(const void *block);
/* The function that calls wo_weak_pointers_clear_block(), which must be Python's own `free`. */
void wo_weak_pointers_depend_on(void (*free_hook)(void *, void *));

#endif
