#include "probe/compat/cpython/collector.h"

#include <stddef.h>

#include "base/lock.h"
#include "probe/compat/peek.h"

enum { GENERATIONS = 3, LINES_AHEAD = 6, INTERPRETER_REACH = 1 << 16 };

typedef struct {
    uintptr_t next, previous; /* the low two bits of each are flags */
} gc_head;

typedef struct {
    gc_head head; /* of a ring */
    int threshold, count;
} generation;

/* In 3.14 a free list is linked through the reference counts. Its containers are untracked. */
bool wo_is_alive(PyObject *object) {
    if (PY_MINOR_VERSION >= 14 && (PyList_CheckExact(object) || PyDict_CheckExact(object)))
        return PyObject_GC_IsTracked(object);
    return Py_REFCNT(object) > 0;
}

#if PY_MINOR_VERSION == 10
#define Py_TPFLAGS_PREHEADER 0
#elif PY_MINOR_VERSION == 11
#define Py_TPFLAGS_PREHEADER Py_TPFLAGS_MANAGED_DICT
#endif

const void *wo_object_block(PyObject *object) {
    PyTypeObject *type = Py_TYPE(object);
    size_t managed = type->tp_flags & Py_TPFLAGS_PREHEADER ? 2 * sizeof(void *) : 0;
    return (char *)object - (PyType_IS_GC(type) ? sizeof(gc_head) : 0) - managed;
}

static gc_head *next_of(const gc_head *head) { return (gc_head *)(head->next & ~(uintptr_t)3); }

/* Objects of one size were mostly made in the order in which they lie. Fetching what follows each
 * makes the walk three times as fast. */
static void visit_ring(generation *ring, void (*visit)(PyObject *, void *), void *argument) {
    for (gc_head *head = next_of(&ring->head); head != &ring->head; head = next_of(head)) {
        for (size_t line = 2; line <= LINES_AHEAD; line++)
            __builtin_prefetch((char *)head + line * WO_CACHE_LINE);
        PyObject *object = (PyObject *)(head + 1);
        if (Py_REFCNT(object) > 0) visit(object, argument);
    }
}

/* The generations lie side by side, youngest first. NULL until they have been checked. */
static generation *youngest;

/* The frozen objects' ring follows them, up to 3.13 after a pointer to the youngest. */
static generation *frozen_after(generation *first) {
    return (generation *)((generation **)(first + GENERATIONS) + (PY_MINOR_VERSION < 14));
}

/* Where the kernel will not read for us, the other checks have to do. */
static bool leads_to(uintptr_t link, size_t member, const gc_head *head) {
    uintptr_t back;
    errno = 0;
    if (!wo_peek((link & ~(uintptr_t)3) + member, &back, sizeof back))
        return errno && errno != EFAULT;
    return (back & ~(uintptr_t)3) == (uintptr_t)head;
}

static bool is_ring(const generation *ring) {
    return leads_to(ring->head.next, offsetof(gc_head, previous), &ring->head) &&
           leads_to(ring->head.previous, offsetof(gc_head, next), &ring->head);
}

static bool has_expected_layout(generation *first) {
    if ((uintptr_t)first - (uintptr_t)PyInterpreterState_Get() > INTERPRETER_REACH) return false;
    if (PY_MINOR_VERSION < 14 && *(generation **)(first + GENERATIONS) != first) return false;
    for (int age = 0; age < GENERATIONS; age++)
        if (!is_ring(first + age)) return false;
    return is_ring(frozen_after(first)) && !frozen_after(first)->threshold;
}

/* A new object goes just before the youngest generation's head. */
bool wo_gc_check(void) {
    if (youngest) return true;
    PyObject *newest = PyList_New(0);
    if (!newest) return false;
    generation *first = (generation *)next_of((gc_head *)newest - 1);
    Py_DECREF(newest);
    if (has_expected_layout(first)) youngest = first;
    return youngest;
}

void wo_gc_each(void (*visit)(PyObject *, void *), void *argument) {
    if (!youngest) return;
    visit_ring(frozen_after(youngest), visit, argument);
    for (int age = 0; age < GENERATIONS; age++) visit_ring(youngest + age, visit, argument);
}

/* From 3.12 on, a collection starts only between bytecodes. Before, an allocation starts one when
 * the count of new objects passes a threshold, so that count is put far below zero. */
static int count_before_pause;

bool wo_gc_pause(void) {
    if (PY_MINOR_VERSION >= 12 || !youngest || youngest->count < 0) return false;
    count_before_pause = youngest->count;
    youngest->count = INT_MIN;
    return true;
}

/* If the program has collected meanwhile, the count is its own again. */
void wo_gc_resume(void) {
    if (PY_MINOR_VERSION < 12 && youngest && youngest->count < 0)
        youngest->count = count_before_pause;
}
