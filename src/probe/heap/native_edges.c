#include "probe/heap/native_edges.h"

#include "analysis/thresholds.h"
#include "probe/compat/cpython/names.h"
#include "probe/compat/torch/gradients.h"
#include "probe/compat/torch/objects.h"
#include "probe/compat/torch/segments.h"
#include "probe/heap/types.h"

/* The start of NumPy's PyArrayObject, which is part of its stable interface. */
typedef struct {
    PyObject head;
    char *data;
    int dimension_count;
    Py_ssize_t *dimensions, *strides;
    PyObject *base, *description;
    int flags;
} numpy_array;

enum { NUMPY_OWNS_DATA = 4 };

typedef struct {
    wo_heap *heap;
    const wo_tensor_questions *ask;
    PyObject *storage_address, *storage_size, *array_size;
} walk;

uint32_t wo_heap_storage(wo_heap *heap, const wo_block *block, unsigned flags) {
    uint32_t id = (uint32_t)wo_map_get(&heap->storage_ids, block->address);
    if (id) return id;
    WO_PUSH(heap->blocks, *block);
    id = wo_heap_add(heap, (wo_node){.kind = WO_NODE_STORAGE,
                                     .bytes = wo_block_footprint(block),
                                     .detail = heap->blocks.len - 1,
                                     .flags = (uint16_t)flags});
    *wo_map_slot(&heap->storage_ids, block->address) = id;
    return id;
}

static void link_storage(wo_heap *heap, uint32_t from, const wo_block *block, unsigned flags) {
    uint32_t storage = wo_heap_storage(heap, block, flags);
    WO_PUSH(heap->edges, (wo_edge){from, storage});
}

static bool link_ledger_block(wo_heap *heap, uint32_t from, uintptr_t address) {
    wo_block block;
    if (!wo_blocks_find(&wo_probe.ledger.blocks, address, &block)) return false;
    link_storage(heap, from, &block, 0);
    return true;
}

/* Memory that is not in the ledger: an array's as a rule, or pinned memory. */
static void link_foreign(wo_heap *heap, uint32_t from, uintptr_t address, uint64_t size,
                         unsigned device) {
    wo_block block = {.address = address, .size = size, .device = device}, sample;
    unsigned flags = device ? 0 : WO_NODE_ON_HOST;
    if (wo_blocks_find(&wo_probe.samples.blocks, address, &sample)) {
        block.site = sample.site;
        block.birth = sample.birth;
        if (sample.flags & WO_SAMPLE_PINNED) flags |= WO_NODE_PINNED;
        /* A pinned block's size is rounded up to a power of two. */
        if (flags & WO_NODE_PINNED && sample.size < 2 * size) block.size = sample.size;
    }
    if (address) link_storage(heap, from, &block, flags);
}

static void link_storage_object(const walk *self, uint32_t from, PyObject *storage,
                                unsigned device) {
    uintptr_t address = storage ? wo_ask_number(self->storage_address, storage) : 0;
    if (!address || link_ledger_block(self->heap, from, address)) return;
    uint64_t size = wo_ask_number(self->storage_size, storage);
    if (self->heap->counts_unrecorded)
        link_storage(self->heap, from,
                     &(wo_block){.address = address, .size = size, .device = device}, 0);
    else
        link_foreign(self->heap, from, address, size, device);
}

static void follow_sparse(const walk *self, uint32_t id, PyObject *tensor) {
    wo_sparse_parts parts = wo_sparse_parts_of(tensor);
    for (PyObject **part = parts.at; *part; part++) {
        PyObject *dense = wo_ask(*part, tensor);
        if (dense) link_ledger_block(self->heap, id, wo_tensor_address(dense));
    }
}

static void follow_tensor(const walk *self, uint32_t id, PyObject *tensor) {
    wo_heap *heap = self->heap;
    const wo_tensor_questions *ask = self->ask;
    /* A subclass that dispatches in Python has no memory of its own, and may run code if asked. */
    bool plain = !wo_overrides_dispatch(tensor);
    if (plain &&
        (wo_ask_number(ask->is_sparse, tensor) || wo_ask_number(ask->is_sparse_csr, tensor))) {
        follow_sparse(self, id, tensor);
    } else if (plain) {
        uint64_t elements = wo_ask_number(ask->numel, tensor);
        heap->nodes.at[id].detail = elements * wo_ask_number(ask->element_size, tensor);
        if (elements == 1) heap->nodes.at[id].flags |= WO_NODE_SCALAR;
        if (!link_ledger_block(heap, id, wo_tensor_address(tensor)))
            link_storage_object(self, id, wo_ask(ask->untyped_storage, tensor),
                                (unsigned)(wo_ask_number(ask->get_device, tensor) + 1) %
                                    WO_DEVICES);
    }
    wo_heap_refer(heap, id, wo_ask(ask->grad_fn, tensor));
    wo_heap_refer(heap, id, wo_view_base(tensor));
    uint32_t node = wo_heap_refer(heap, id, wo_gradient_in_child(tensor));
    if (node) *wo_map_slot(&heap->gradients, id) = node;
}

static void follow_array(const walk *self, uint32_t id, PyObject *object) {
    const numpy_array *array = (const numpy_array *)object;
    uint64_t size = wo_ask_number(self->array_size, object);
    self->heap->nodes.at[id].detail = size;
    wo_heap_refer(self->heap, id, array->base);
    if (array->flags & NUMPY_OWNS_DATA)
        link_foreign(self->heap, id, (uintptr_t)array->data, size, 0);
}

/* Before PyTorch 2.10 a slot does not show its tensor. Unpacking gives the same object if that was
 * saved as it is, and otherwise a new one, which only leads to the storage. */
static void follow_unpacked(wo_heap *heap, uint32_t id, PyObject *tensor) {
    if (wo_heap_find(heap, tensor))
        wo_heap_refer(heap, id, tensor);
    else if (wo_is(tensor, wo_torch()->tensor) && !wo_overrides_dispatch(tensor))
        link_ledger_block(heap, id, wo_tensor_address(tensor));
}

static Py_ssize_t count_of(PyObject *some) {
    return some && PyTuple_Check(some) ? PyTuple_GET_SIZE(some) : some != NULL;
}

static PyObject *item_of(PyObject *some, Py_ssize_t index) {
    return PyTuple_Check(some) ? PyTuple_GET_ITEM(some, index) : some;
}

/* Whether the getter's slots still hold something: a tensor, or what a pack hook made of one. */
static bool follow_saved(wo_heap *heap, uint32_t id, PyObject *node, PyObject *getter) {
    PyObject *slots = wo_ask(getter, node);
    Py_ssize_t count = count_of(slots), shown = 0, plain = 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *slot = item_of(slots, i), *saved = wo_saved_slot_data(slot);
        wo_heap_refer(heap, id, saved);
        shown += saved != NULL;
        plain += wo_saved_slot_is_plain(slot);
    }
    Py_XDECREF(slots);
    PyObject *tensors = plain && plain == count ? wo_unpack_saved(getter, node) : NULL;
    for (Py_ssize_t i = 0; i < count_of(tensors); i++)
        follow_unpacked(heap, id, item_of(tensors, i));
    return shown || plain;
}

static void follow_autograd(const walk *self, uint32_t id, PyObject *node) {
    wo_heap *heap = self->heap;
    const wo_node_getters *getters = &wo_kind_of(Py_TYPE(node))->autograd;
    PyObject *inputs = wo_ask(getters->next_functions, node);
    for (Py_ssize_t i = 0; inputs && i < PyTuple_GET_SIZE(inputs); i++)
        wo_heap_refer(heap, id, Py_NewRef(PyTuple_GET_ITEM(PyTuple_GET_ITEM(inputs, i), 0)));
    Py_XDECREF(inputs);
    wo_heap_refer(heap, id, wo_ask(getters->variable, node));

    bool saving = false;
    WO_EACH (getter, getters->saved) saving |= follow_saved(heap, id, node, *getter);
    wo_node *entry = &heap->nodes.at[id];
    entry->detail = getters->variable ? 0 : wo_ask_number(getters->sequence, node);
    if (getters->variable) entry->flags |= WO_NODE_LEAF;
    if (getters->saved.len) entry->flags |= saving ? WO_NODE_SAVING : WO_NODE_SPENT;
}

typedef struct {
    wo_heap *heap;
    WO_VEC(wo_block) blocks;
    wo_map makers; /* the node with each sequence number that is sought, plus one */
} matching;

static uint64_t sequence_key(uint64_t sequence) { return (sequence & WO_SEQUENCE_MASK) + 1; }

static void seek_maker(const wo_block *block, void *argument) {
    matching *self = argument;
    bool in_flight = WO_LOAD(wo_probe.ledger.tick) - (long)block->birth < WO_IN_FLIGHT_TICKS;
    if (!(block->flags & WO_BLOCK_TRACKED) || in_flight) return;
    if (wo_map_get(&self->heap->storage_ids, block->address)) return;
    WO_PUSH(self->blocks, *block);
    *wo_map_slot(&self->makers, sequence_key(block->sequence - 1U)) = 1;
}

/* Some nodes do not show what they saved. A storage that nothing else explains then goes to the
 * node of the operation that made it. */
static void match_by_sequence(wo_heap *heap) {
    matching self = {.heap = heap};
    wo_blocks_each(&wo_probe.ledger.blocks, seek_maker, &self);
    for (uint32_t id = 1; id < heap->nodes.len; id++) {
        const wo_node *node = &heap->nodes.at[id];
        if (node->kind == WO_NODE_AUTOGRAD && !(node->flags & WO_NODE_LEAF) &&
            wo_map_get(&self.makers, sequence_key(node->detail)))
            *wo_map_slot(&self.makers, sequence_key(node->detail)) = (uint64_t)id + 1;
    }
    WO_EACH (block, self.blocks) {
        uint32_t node = (uint32_t)wo_map_get(&self.makers, sequence_key(block->sequence - 1U)) - 1;
        if (!node) continue;
        link_storage(heap, node, block, 0);
        heap->nodes.at[node].flags |= WO_NODE_SAVING;
    }
    wo_map_free(&self.makers);
    WO_FREE(self.blocks);
}

/* Nothing but its graphs can use a pool's free blocks. An odd number is no storage's address. */
void wo_heap_link_pools(wo_heap *heap, const wo_request *request) {
    PyTypeObject *graph = request->pools.len ? wo_cuda_graph_type() : NULL;
    wo_map pools = {0};
    WO_EACH (pool, request->pools) *wo_map_slot(&pools, pool->id) = (uintptr_t)pool;
    for (uint32_t id = 1; graph && id < heap->nodes.len; id++) {
        PyObject *object = heap->nodes.at[id].object;
        uint64_t key = wo_is(object, graph) ? wo_cuda_graph_pool(object) : 0;
        const wo_private_pool *pool = key ? (const void *)(uintptr_t)wo_map_get(&pools, key) : NULL;
        if (!pool) continue;
        wo_block block = {.address = (uintptr_t)pool | 1,
                          .size = (uint64_t)pool->free,
                          .device = pool->device,
                          .site = WO_LOAD(wo_probe.cuda_graphs.site)};
        link_storage(heap, id, &block, WO_NODE_POOL);
    }
    wo_map_free(&pools);
}

void wo_heap_add_native_edges(wo_heap *heap, uint32_t untraversed) {
    const wo_torch_types *torch = wo_torch();
    walk self = {heap, wo_tensor(), wo_type_item(torch->storage, "data_ptr"),
                 wo_type_item(torch->storage, "nbytes"), wo_type_item(torch->array, "nbytes")};
    for (uint32_t id = 1; id < heap->nodes.len; id++) {
        PyObject *object = heap->nodes.at[id].object;
        if (!object) continue;
        if (id >= untraversed) wo_heap_traverse(heap, id);
        wo_node_kind kind = heap->nodes.at[id].kind;
        if (kind == WO_NODE_TENSOR) follow_tensor(&self, id, object);
        if (kind == WO_NODE_ARRAY) follow_array(&self, id, object);
        if (kind == WO_NODE_AUTOGRAD) follow_autograd(&self, id, object);
        if (kind == WO_NODE_STORAGE_OBJECT) link_storage_object(&self, id, object, 0);
    }
    match_by_sequence(heap);
}
