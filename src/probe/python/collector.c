#include "probe/python/collector.h"

#include "base/lock.h"

enum { GENERATIONS = 3, LINES_AHEAD = 6 };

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

/* The generations lie side by side, youngest first, and a new object goes just before the
 * youngest's head. The frozen objects' ring follows, up to 3.13 after a pointer to the youngest. */
void wo_gc_each(void (*visit)(PyObject *, void *), void *argument) {
    PyObject *newest = PyList_New(0);
    if (!newest) return;
    generation *youngest = (generation *)next_of((gc_head *)newest - 1);
    Py_DECREF(newest);
    generation **after = (generation **)(youngest + GENERATIONS);
    visit_ring((generation *)(after + (*after == youngest)), visit, argument);
    for (int age = 0; age < GENERATIONS; age++) visit_ring(youngest + age, visit, argument);
}
