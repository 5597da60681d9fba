#include "probe/heap/contents.h"

#include <math.h>

#include "analysis/thresholds.h"

typedef struct {
    wo_map bytes_by_site, nodes_by_type, graph_iterations, tensor_iterations;
    int64_t site_bytes; /* of the site that leads so far */
    uint32_t storage;   /* one that was made there */
    int64_t device_bytes[WO_DEVICES], pinned_bytes;
    bool made_outside_imports; /* some block of it, since the baseline */
} account;

static double clock_at(const wo_clocks *mark, bool autograds) {
    return autograds ? (double)mark->sequence : (double)mark->tick;
}

/* Which iteration of the loop a point in time fell in, by the tick or by autograd's sequence
 * number. The pace is the average over the run, or over all runs if the run has only just begun. */
static uint64_t iteration_key(const wo_loop *loop, double point, bool autograds) {

    bool by_run = loop->run_iteration >= WO_SETTLED_ITERATIONS;
    double iterations = (double)((by_run ? loop->run_iteration : loop->row.iterations) - 1);
    double last = clock_at(&loop->last, autograds);
    double length = last - clock_at(by_run ? &loop->run_start : &loop->first_start, autograds);
    if (iterations < 1 || length <= 0) return 1;
    double back = floor((point - last) * iterations / length);
    return wo_hash_pair((uint64_t)(int64_t)WO_MAX(WO_MIN(back, 1e15), -1e15), 0);
}

/* What is new since the baseline says where the growth is made. The rest only breaks ties. */
static void credit_site(const wo_heap_walk *walk, wo_holder *holder, account *books,
                        const wo_block *block, uint32_t storage) {
    bool recent = (long)block->birth > walk->request->baseline->tick;
    books->made_outside_imports |= recent && !(wo_site_at(block->site)->flags & WO_SITE_IMPORT);
    uint64_t *bytes = wo_map_slot(&books->bytes_by_site, (uint64_t)block->site + 1);
    *bytes += recent ? (uint64_t)block->size * WO_RECENT_BLOCK_WEIGHT : block->size;
    if (!block->site || (int64_t)*bytes <= books->site_bytes) return;
    books->site_bytes = (int64_t)*bytes;
    books->storage = storage;
    holder->row.made_site = block->site;
}

static void count_storage(const wo_heap_walk *walk, wo_holder *holder, account *books,
                          uint32_t id) {
    const wo_loop *loop = walk->request->loop;
    const wo_node *node = &walk->heap.nodes.at[id];
    const wo_block *block = &walk->heap.blocks.at[node->detail];
    holder->row.storages++;
    if (block->flags & WO_BLOCK_SHARED) holder->row.flags |= WO_HOLDER_SHARED_MEMORY;
    if (node->flags & WO_NODE_POOL) holder->row.flags |= WO_HOLDER_POOLS;
    if (node->flags & WO_NODE_PINNED) books->pinned_bytes += node->bytes;
    books->device_bytes[block->device] += node->bytes;
    if (books->device_bytes[block->device] > books->device_bytes[holder->row.device])
        holder->row.device = (int64_t)block->device;
    credit_site(walk, holder, books, block, id);
    int64_t birth = (int64_t)block->birth, oldest = holder->row.oldest_birth;
    if (birth && (!oldest || birth < oldest)) holder->row.oldest_birth = birth;
    /* A block with no site was already there at a late start, and its birth says nothing of its
     * age. */
    if (loop && block->birth && block->site)
        wo_map_slot(&books->tensor_iterations, iteration_key(loop, (double)block->birth, false));
}

static void count_autograd(const wo_heap_walk *walk, wo_holder *holder, account *books,
                           const wo_node *node) {
    const wo_loop *loop = walk->request->loop;
    holder->row.spent_nodes += (node->flags & WO_NODE_SPENT) != 0;
    holder->row.saving_nodes += (node->flags & WO_NODE_SAVING) != 0;
    holder->row.leaf_nodes += (node->flags & WO_NODE_LEAF) != 0;
    if (node->flags & WO_NODE_LEAF) return;
    ++*wo_map_slot(&books->nodes_by_type, (uintptr_t)Py_TYPE(node->object));
    bool is_old_cycle = walk->paths.all.at[holder->path].root == WO_ROOT_STUCK_CYCLE &&
                        node->detail < wo_probe.sequence_at_start;
    if (loop && !is_old_cycle)
        wo_map_slot(&books->graph_iterations, iteration_key(loop, (double)node->detail, true));
}

static void keep_example(const wo_heap_walk *walk, wo_holder *holder, uint32_t id) {
    const uint32_t *parents = walk->tree.parents;
    uint32_t *examples = holder->examples;
    if (examples[0] && parents[examples[0]] != parents[id])
        memmove(examples + 1, examples, (WO_EXAMPLES - 1) * sizeof *examples);
    examples[0] = id;
}

/* In 3.10 a suspended generator has a frame object too, and no exception is to blame for that. */
static bool is_left_over_frame(const wo_heap_walk *walk, uint32_t id) {
    PyObject *object = walk->heap.nodes.at[id].object;
    if (!object || !PyFrame_Check(object)) return false;
    PyObject *owner = walk->heap.nodes.at[walk->tree.parents[id]].object;
    return !owner ||
           !(PyGen_Check(owner) || PyCoro_CheckExact(owner) || PyAsyncGen_CheckExact(owner));
}

static void count_node(const wo_heap_walk *walk, wo_holder *holder, account *books, uint32_t id) {
    const wo_heap *heap = &walk->heap;
    const wo_node *node = &heap->nodes.at[id];
    bool on_path = walk->paths.of_node[id] == holder->path;
    wo_node_add_to(holder->row.sum, heap, id);
    if (node->kind == WO_NODE_AUTOGRAD ||
        heap->nodes.at[walk->tree.parents[id]].flags & WO_NODE_FOLDED)
        holder->row.graph_bytes += node->bytes;
    if (node->kind == WO_NODE_STORAGE) count_storage(walk, holder, books, id);
    if (node->kind == WO_NODE_AUTOGRAD) count_autograd(walk, holder, books, node);
    if (is_left_over_frame(walk, id)) holder->row.flags |= WO_HOLDER_FRAMES;
    if (node->flags & WO_NODE_FEEDS && on_path) holder->row.flags |= WO_HOLDER_FEEDS;
    if (node->flags & WO_NODE_ENTERS && on_path) keep_example(walk, holder, id);
    if (node->kind != WO_NODE_TENSOR && node->kind != WO_NODE_ARRAY) return;
    /* A view's base sees the whole storage, but the program has only the view. */
    wo_node_kind above = heap->nodes.at[walk->tree.parents[id]].kind;
    bool is_base =
        !(node->flags & WO_NODE_ENTERS) && (above == WO_NODE_TENSOR || above == WO_NODE_ARRAY);
    if (is_base) return;
    holder->row.viewed += (int64_t)node->detail;
    if (node->flags & WO_NODE_SCALAR && !(node->flags & WO_NODE_FOLDED))
        holder->row.flags |= WO_HOLDER_SCALAR;
}

/* Graphs of the same steps have the same common types of node, whatever was done to them last. */
static int64_t graph_kind(const wo_map *nodes_by_type) {
    uint64_t most = 0, kind = 0;
    for (size_t i = 0; i < nodes_by_type->cap; i++)
        most = WO_MAX(most, nodes_by_type->entries[i].value);
    for (size_t i = 0; i < nodes_by_type->cap; i++)
        if (WO_COMMON_NODE_DIVISOR * nodes_by_type->entries[i].value > most)
            kind |= (uint64_t)1 << wo_hash_pair(nodes_by_type->entries[i].key, 0) % 61;
    return (int64_t)kind;
}

/* The way from the holder's path on to one of its heaviest storages. */
static void describe_tail(wo_heap_walk *walk, wo_holder *holder, uint32_t storage) {
    const uint32_t *parents = walk->tree.parents;
    wo_ids upward = {0}, chain = {0};
    for (uint32_t id = parents[storage]; id; id = parents[id]) {
        WO_PUSH(upward, id);
        if (walk->paths.of_node[id] == holder->path &&
            walk->heap.nodes.at[id].flags & WO_NODE_ENTERS)
            break;
    }
    while (upward.len) WO_PUSH(chain, WO_POP(upward));
    wo_buffer text = {0};
    wo_chain_print(&text, &walk->heap, chain.at, chain.len);
    if (strstr(wo_buffer_text(&text), "-> ctx.")) holder->row.flags |= WO_HOLDER_CTX;
    if (text.len && text.len < WO_PATH_SIZE && strcmp(text.at, ".grad_fn") != 0)
        holder->row.tail = wo_intern(&walk->answer->recording, text.at);
    wo_buffer_free(&text);
    WO_FREE(upward);
    WO_FREE(chain);
}

void wo_measure_contents(wo_heap_walk *walk) {
    account *accounts = WO_NEW(account, walk->holders.len);
    WO_EACH (id, walk->tree.order) {
        wo_holder *holder = wo_holder_of(walk, *id);
        if (holder) count_node(walk, holder, &accounts[holder - walk->holders.at], *id);
    }
    WO_EACH (owned, walk->heap.samples) {
        wo_holder *holder = wo_holder_of(walk, owned->node);
        account *books = holder ? &accounts[holder - walk->holders.at] : NULL;
        if (holder && (!books->storage ||
                       holder->row.sum[WO_SUM_TENSOR_BYTES] + holder->row.sum[WO_SUM_ARRAY_BYTES] <
                           holder->row.sum[WO_SUM_HOST_BYTES] / WO_STORAGE_SITE_DIVISOR))
            credit_site(walk, holder, books, &owned->sample, 0);
    }
    WO_EACH (holder, walk->holders) {
        account *books = &accounts[holder - walk->holders.at];
        holder->row.graph_iterations = (int64_t)books->graph_iterations.len;
        holder->row.tensor_iterations = (int64_t)books->tensor_iterations.len;
        holder->row.graph_kind = graph_kind(&books->nodes_by_type);
        if (2 * books->pinned_bytes > holder->row.sum[WO_SUM_ARRAY_BYTES])
            holder->row.flags |= WO_HOLDER_PINNED;
        if (WO_LOAD(wo_probe.import_tick) > walk->request->baseline->tick &&
            !books->made_outside_imports)
            holder->row.flags |= WO_HOLDER_IMPORTED;
        if (!books->storage) continue;
        holder->row.made_live = WO_LOAD(wo_site_at((uint32_t)holder->row.made_site)->live);
        describe_tail(walk, holder, books->storage);
    }
    free(accounts);
}
