#include "probe/tracking/weak_pointers.h"

#include "probe/tracking/state.h"

enum { MOST_WEAK_POINTERS = 128 };

typedef struct {
    const void *block;
    PyObject **pointer;
} weak_pointer;

static weak_pointer pointers[MOST_WEAK_POINTERS];
static size_t pointer_count;
static void (*required_hook)(void *, void *);

void wo_weak_pointers_depend_on(void (*free_hook)(void *, void *)) { required_hook = free_hook; }

/* Busy, so that a signal's handler which allocates does not wait for the filter's lock. */
static void mark(const void *block, int change) {
    bool was_busy = wo_here.busy;
    wo_here.busy = true;
    wo_samples_mark(&wo_probe.samples, block, change);
    wo_here.busy = was_busy;
}

void wo_weak_pointer_arm(PyObject **pointer) {
    PyMemAllocatorEx allocator;
    PyMem_GetAllocator(PYMEM_DOMAIN_OBJ, &allocator);
    if (pointer_count == MOST_WEAK_POINTERS || allocator.free != required_hook) *pointer = NULL;
    if (!*pointer) return;
    pointers[pointer_count] = (weak_pointer){wo_object_block(*pointer), pointer};
    mark(pointers[pointer_count++].block, 1);
}

static void clear(size_t index) {
    *pointers[index].pointer = NULL;
    mark(pointers[index].block, -1);
    pointers[index] = pointers[--pointer_count];
}

void wo_weak_pointer_disarm(PyObject **pointer) {
    for (size_t i = pointer_count; i--;)
        if (pointers[i].pointer == pointer) clear(i);
}

void wo_weak_pointers_clear_block(const void *block) {
    for (size_t i = pointer_count; i--;)
        if (pointers[i].block == block) clear(i);
}
