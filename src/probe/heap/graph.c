#include "probe/heap/graph.h"

#include "probe/compat/cpython/collector.h"
#include "probe/compat/cpython/names.h"
#include "probe/compat/torch/objects.h"
#include "probe/heap/types.h"

uint32_t wo_heap_add(wo_heap *heap, wo_node node) {
    WO_PUSH(heap->nodes, node);
    return (uint32_t)heap->nodes.len - 1;
}

void wo_heap_own_sample(wo_heap *heap, uint32_t node, const void *address) {
    wo_owned_sample owned = {.node = node};
    if (wo_samples_may_have(&wo_probe.samples, address) &&
        wo_blocks_find(&wo_probe.samples.blocks, (uintptr_t)address, &owned.sample))
        WO_PUSH(heap->samples, owned);
}

static void add_bytes(wo_heap *heap, uint32_t id, PyObject *object, int64_t bytes) {
    wo_node *node = &heap->nodes.at[id];
    node->bytes += bytes;
    if (wo_page_is_private(heap->pages, object)) node->copied += (uint32_t)WO_MIN(bytes, WO_PAGE);
    wo_heap_own_sample(heap, id, wo_object_block(object));
}

static uint32_t add_object(wo_heap *heap, PyObject *object) {
    uint32_t id = wo_heap_add(heap, (wo_node){
                                        .object = object,
                                        .outside = (int32_t)WO_MIN(Py_REFCNT(object), INT32_MAX),
                                        .flags = heap->visible_edges ? 0 : WO_NODE_ORIGINAL,
                                    });
    *wo_directory_slot(&heap->ids, object) = id;
    return id;
}

/* The size of an object that refers to nothing, or -1 for one that needs a node. */
static int64_t leaf_size(PyObject *object, wo_node *owner) {
    if (PyUnicode_CheckExact(object))
        return WO_STRING_HEADER_BYTES + PyUnicode_GET_LENGTH(object) * PyUnicode_KIND(object);
    if (PyFloat_CheckExact(object) || PyLong_CheckExact(object)) return WO_NUMBER_BYTES;
    if (object == Py_None) return 0;
    if (PyType_IS_GC(Py_TYPE(object))) return PyObject_IS_GC(object) ? -1 : 0;
    const wo_kind *kind = wo_kind_of(Py_TYPE(object));
    if (kind->kind != WO_NODE_OBJECT) return -1;
    owner->opaque += kind->opaque;
    return wo_object_size(object, kind);
}

uint32_t wo_heap_refer(wo_heap *heap, uint32_t from, PyObject *object) {
    if (!object) return 0;
    int64_t size = leaf_size(object, &heap->nodes.at[from]);
    if (size >= WO_LARGE_LEAF) size = -1;
    if (size > 0 && Py_REFCNT(object) <= size)
        add_bytes(heap, from, object, size / Py_REFCNT(object));
    if (size >= 0) return 0;
    uint32_t id = wo_directory_get(&heap->ids, object);
    if (!id) id = add_object(heap, object);
    heap->nodes.at[id].outside -= !heap->visible_edges;
    /* An instance does not hold its class in any sense that would help. */
    PyObject *referrer = heap->nodes.at[from].object;
    if (!referrer || object != (PyObject *)Py_TYPE(referrer))
        WO_PUSH(heap->edges, (wo_edge){from, id});
    return id;
}

/* Nearly every reference leads to memory that is in no cache. So each waits its turn in a ring
 * while that is fetched. */
enum { AHEAD = 32 };

typedef struct {
    wo_heap *heap;
    uint32_t from;
    size_t first, end;
    struct {
        PyObject *object;
        uint32_t from;
    } waiting[AHEAD];
} traversal;

static void count_oldest(traversal *self) {
    size_t oldest = self->first++ % AHEAD;
    wo_heap_refer(self->heap, self->waiting[oldest].from, self->waiting[oldest].object);
}

static void count_all(traversal *self) {
    while (self->first < self->end) count_oldest(self);
}

static int visit(PyObject *object, void *argument) {
    traversal *self = argument;
    if (object == Py_None) return 0;
    __builtin_prefetch(object);
    wo_directory_prefetch(&self->heap->ids, object);
    if (self->end - self->first == AHEAD) count_oldest(self);
    self->waiting[self->end % AHEAD].object = object;
    self->waiting[self->end++ % AHEAD].from = self->from;
    return 0;
}

static void traverse(traversal *self, uint32_t id) {
    wo_heap *heap = self->heap;
    self->from = id;
    wo_node *node = &heap->nodes.at[id];
    PyObject *object = node->object;
    const wo_kind *kind = wo_kind_of(Py_TYPE(object));
    node->kind = kind->kind;
    node->items = (uint32_t)WO_MAX(wo_length(object), 0);
    if (kind->fileno && (int)wo_ask_number(kind->fileno, object) > 0)
        node->flags |= WO_NODE_DESCRIPTOR;
    add_bytes(heap, id, object, wo_object_size(object, kind));
    /* A running frame's variables are roots, and are added as such. */
    if (PyObject_IS_GC(object) && !wo_is_running_frame(object))
        Py_TYPE(object)->tp_traverse(object, visit, self);
}

void wo_heap_traverse(wo_heap *heap, uint32_t id) {
    traversal self;
    self.heap = heap;
    self.first = self.end = 0;
    traverse(&self, id);
    count_all(&self);
}

static void add_tracked(PyObject *object, void *heap) { add_object(heap, object); }

static PyObject *object_ahead(const wo_heap *heap, size_t id) {
    return heap->nodes.at[WO_MIN(id + AHEAD / 2, heap->nodes.len - 1)].object;
}

void wo_heap_collect(wo_heap *heap) {
    wo_heap_add(heap, (wo_node){.kind = WO_NODE_VARIABLE});
    wo_gc_each(add_tracked, heap);
    if (heap->nodes.len == 1) abort();
    traversal self = {.heap = heap};
    for (uint32_t id = 1; id < heap->nodes.len; id++) {
        __builtin_prefetch(object_ahead(heap, id));
        traverse(&self, id);
        if (id + 1 == heap->nodes.len) count_all(&self);
    }
    heap->visible_edges = heap->edges.len;
}
