#include "probe/heap/retainers.h"

#include "analysis/thresholds.h"
#include "probe/compat/cpython/frames.h"

enum { MOST_RETAINERS = 32, MOST_REFERRERS = 256 };

/* A breadth-first walk against the edges. */
typedef struct {
    wo_heap_walk *walk;
    wo_heap *heap;
    wo_graph reverse;
    bool *closed;    /* nodes that the walk does not enter */
    uint32_t *ahead; /* for each node reached, the one that it was reached from; else 0 */
    wo_ids reached;
} search;

static void reach(search *self, uint32_t node, uint32_t ahead) {
    if (!node || self->ahead[node] || self->closed[node]) return;
    self->ahead[node] = ahead;
    WO_PUSH(self->reached, node);
}

static void forget_walk(search *self) {
    while (self->reached.len) self->ahead[WO_POP(self->reached)] = 0;
}

static const wo_variable *variable_at(const wo_heap *heap, uint32_t id) {
    const wo_node *node = &heap->nodes.at[id];
    return node->kind == WO_NODE_VARIABLE ? &heap->variables.at[node->detail] : NULL;
}

/* A module's globals are reached under its name only, and not through its every function. */
static bool may_lead(const wo_heap *heap, uint32_t from, uint32_t to) {
    if (!from || !(heap->nodes.at[to].flags & WO_NODE_MODULE)) return from;
    const wo_variable *variable = variable_at(heap, from);
    PyObject *object = heap->nodes.at[from].object;
    if (variable) return variable->rank == WO_RANK_MODULE;
    return object && PyModule_Check(object);
}

static void walk_back(search *self) {
    for (size_t next = 0; next < self->reached.len; next++) {
        uint32_t to = self->reached.at[next];
        WO_TARGETS (from, &self->reverse, to)
            if (may_lead(self->heap, *from, to)) reach(self, *from, to);
    }
}

static void add_retainer(const search *self, wo_retainer_row row) {
    wo_recording *recording = &self->walk->answer->recording;
    row.snapshot = self->walk->request->row.id;
    WO_EACH (other, recording->retainers)
        if (memcmp(other, &row, sizeof row) == 0) return;
    WO_PUSH(recording->retainers, row);
}

static wo_retainer_row retainer_named(const search *self, const wo_variable *variable,
                                      const char *path) {
    wo_recording *recording = &self->walk->answer->recording;
    return (wo_retainer_row){.path = wo_intern(recording, path),
                             .scope = variable ? wo_intern(recording, variable->scope) : 0,
                             .flags = variable && variable->in_library ? WO_HOLDER_LIBRARY : 0};
}

/* How many bytes of the storages that the walk began at lie ahead of a node. */
static int64_t bytes_ahead(const search *self, uint32_t start, uint32_t *visitors) {
    int64_t bytes = 0;
    wo_ids pending = {0};
    WO_PUSH(pending, start);
    while (pending.len) {
        uint32_t from = WO_POP(pending);
        if (self->ahead[from] == WO_NO_NODE) bytes += self->heap->nodes.at[from].bytes;
        WO_TARGETS (to, &self->heap->graph, from) {
            if (!self->ahead[*to] || visitors[*to] == start || !may_lead(self->heap, from, *to))
                continue;
            visitors[*to] = start;
            WO_PUSH(pending, *to);
        }
    }
    WO_FREE(pending);
    return bytes;
}

static void record_for_holder(search *self, const wo_holder *holder) {
    const wo_heap *heap = self->heap;
    int64_t whole = 0;
    for (uint32_t id = 1; id < heap->nodes.len; id++) {
        if (heap->nodes.at[id].kind != WO_NODE_STORAGE || wo_holder_of(self->walk, id) != holder)
            continue;
        reach(self, id, WO_NO_NODE);
        whole += heap->nodes.at[id].bytes;
    }
    walk_back(self);
    uint32_t *visitors = WO_NEW(uint32_t, heap->nodes.len);
    int count = 0;
    WO_EACH (variable, heap->variables) {
        if (!self->ahead[variable->node] || variable->rank > WO_RANK_MODULE) continue;
        wo_retainer_row row = retainer_named(self, variable, variable->name);
        row.holder_path = holder->row.path;
        row.holder_scope = holder->row.scope;
        row.bytes = bytes_ahead(self, variable->node, visitors);
        if (WO_RETAINER_DIVISOR * row.bytes < whole) continue;
        add_retainer(self, row);
        if (++count == MOST_RETAINERS) break;
    }
    free(visitors);
    forget_walk(self);
}

static void record_path(search *self, const wo_variable *variable, int64_t bytes) {
    wo_ids chain = {0};
    wo_buffer text = {0};
    for (uint32_t id = variable->node; id != WO_NO_NODE; id = self->ahead[id]) WO_PUSH(chain, id);
    wo_buffer_print(&text, "%s", variable->name);
    wo_chain_print(&text, self->heap, chain.at, chain.len);
    wo_retainer_row row = retainer_named(self, variable, wo_buffer_text(&text));
    row.bytes = bytes;
    add_retainer(self, row);
    wo_buffer_free(&text);
    WO_FREE(chain);
}

/* No variable leads there: C code holds it, or a cycle. */
static void record_orphan(const search *self, uint32_t tensor, uint32_t referrer, int64_t bytes) {
    const wo_paths *paths = &self->walk->paths;
    bool through_referrer = self->walk->tree.parents[tensor] == referrer;
    uint32_t path = paths->of_node[through_referrer ? tensor : referrer];
    if (paths->all.at[path].variable) return;
    wo_buffer text = {0};
    wo_path_print(&text, paths, path);
    /* The tensor is counted under the asking function, which left its cycle too light to name. */
    if (paths->all.at[path].root == WO_ROOT_GARBAGE) {
        const wo_spanning_tree *tree = &self->walk->tree;
        while (tree->parents[referrer]) referrer = tree->parents[referrer];
        wo_cycle_print(&text, self->heap, tree, referrer);
    }
    wo_retainer_row row = retainer_named(self, NULL, wo_buffer_text(&text));
    row.root = paths->all.at[path].root;
    row.bytes = bytes;
    add_retainer(self, row);
    wo_buffer_free(&text);
}

/* Names one reference by the nearest variable that leads to it, the user's before any other. */
static void record_reference(search *self, uint32_t referrer, uint32_t tensor, int64_t bytes) {
    if (self->closed[referrer]) return;
    self->ahead[tensor] = WO_NO_NODE;
    reach(self, referrer, tensor);
    walk_back(self);
    const wo_variable *best = NULL;
    WO_EACH (id, self->reached) {
        const wo_variable *variable = variable_at(self->heap, *id);
        if (variable && (!best || (best->in_library && !variable->in_library))) best = variable;
    }
    if (best) record_path(self, best, bytes);
    if (!best && !(self->heap->nodes.at[referrer].flags & WO_NODE_MODULE))
        record_orphan(self, tensor, referrer, bytes);
    forget_walk(self);
    self->ahead[tensor] = 0;
}

/* The subject, and every other tensor or array with the same storage. Returns the bytes of that. */
static int64_t find_sharers(const search *self, uint32_t subject, wo_ids *sharers) {
    int64_t bytes = 0;
    WO_PUSH(*sharers, subject);
    WO_TARGETS (storage, &self->heap->graph, subject) {
        if (self->heap->nodes.at[*storage].kind != WO_NODE_STORAGE) continue;
        bytes += self->heap->nodes.at[*storage].bytes;
        WO_TARGETS (other, &self->reverse, *storage)
            if (*other != subject) WO_PUSH(*sharers, *other);
    }
    return bytes;
}

static void record_for_subject(search *self, uint32_t subject) {
    wo_stack stack;
    wo_stack_read(&stack, PyThreadState_Get());
    /* The function that asks has the subject only in order to ask. */
    WO_EACH (variable, self->heap->variables)
        if (stack.depth && variable->code == stack.calls[stack.depth - 1].code)
            self->closed[variable->node] = true;
    wo_ids sharers = {0};
    int64_t bytes = find_sharers(self, subject, &sharers);
    WO_EACH (sharer, sharers) self->closed[*sharer] = true;
    /* Countless autograd nodes may have saved it, so they come last. */
    for (int autograd = 0, count = 0; autograd <= 1; autograd++)
        WO_EACH (sharer, sharers)
            WO_TARGETS (referrer, &self->reverse, *sharer)
                if ((self->heap->nodes.at[*referrer].kind == WO_NODE_AUTOGRAD) == autograd &&
                    !self->closed[*referrer] && count++ < MOST_REFERRERS)
                    record_reference(self, *referrer, *sharer, bytes);
    WO_FREE(sharers);
}

static void close_values(const search *self, PyObject *dict, bool only_frames) {
    PyObject *value;
    for (Py_ssize_t at = 0; dict && PyDict_Next(dict, &at, NULL, &value);)
        if (!only_frames || PyFrame_Check(value))
            self->closed[wo_heap_find(self->heap, value)] = true;
}

void wo_record_retainers(wo_heap_walk *walk) {
    const wo_question *question = walk->request->question;
    wo_heap *heap = &walk->heap;
    search self = {.walk = walk,
                   .heap = heap,
                   .reverse = wo_graph_reverse(&heap->graph),
                   .closed = WO_NEW(bool, heap->nodes.len),
                   .ahead = WO_NEW(uint32_t, heap->nodes.len)};
    walk->answer->recording.retainers.len = 0;
    if (question) {
        close_values(&self, question->machinery, false);
        close_values(&self, question->roots, true);
    }
    uint32_t subject = question ? wo_heap_find(heap, question->subject) : 0;
    if (subject) record_for_subject(&self, subject);
    WO_EACH (holder, walk->holders)
        if (!subject) record_for_holder(&self, holder);
    wo_graph_free(&self.reverse);
    free(self.closed);
    free(self.ahead);
    WO_FREE(self.reached);
}
