#include "probe/heap/waiters.h"

#include "probe/compat/cpython/schedulers.h"
#include "probe/compat/cpython/stdlib_objects.h"

/* From an item up to its queue: a deque or a list, and perhaps a dict of attributes. */
enum { QUEUE_HOPS = 4 };

/* The place at which most of a holder's waiters stand. */
typedef struct {
    wo_map by_place;
    wo_waiter commonest;
    int64_t count;
} tally;

static wo_waiter as_coroutine(const wo_node *node) {
    wo_call call = wo_waiting_coroutine(node->object);
    if (!call.code || !wo_code_at(wo_code_id(call.code))->user) return (wo_waiter){0};
    return (wo_waiter){.flag = WO_HOLDER_TASKS, .call = call};
}

static wo_waiter as_thread(const wo_heap *heap, const wo_node *node) {
    if (node->kind == WO_NODE_VARIABLE) {
        uint32_t waiter = heap->variables.at[node->detail].waiter;
        return waiter ? heap->waiters.at[waiter - 1] : (wo_waiter){0};
    }
    unsigned long ident = wo_thread_ident(node->object);
    WO_EACH (waiter, heap->waiters)
        if (ident && waiter->ident == ident) return *waiter;
    return (wo_waiter){0};
}

/* Of equals the later wins, which is the inner of two coroutines. */
static void count_waiter(tally *self, wo_waiter waiter) {
    uint64_t place = wo_hash_pair((uintptr_t)waiter.call.code, (uint64_t)waiter.call.offset);
    int64_t count = (int64_t)++*wo_map_slot(&self->by_place, place);
    if (count < self->count) return;
    if (!waiter.started_site && waiter.call.code == self->commonest.call.code)
        waiter.started_site = self->commonest.started_site;
    self->count = count;
    self->commonest = waiter;
}

static void describe_waiters(wo_recording *recording, wo_holder_row *row, const tally *found) {
    if (found->count < WO_LEAST_WAITERS || WO_WAITER_DIVISOR * found->count < row->count) return;
    const wo_waiter *waiter = &found->commonest;
    const wo_code *code = wo_code_at(wo_code_id(waiter->call.code));
    row->flags |= waiter->flag;
    row->waiters = found->count;
    row->started_site = waiter->started_site;
    row->store_file = wo_intern(recording, code->file);
    row->store_function = wo_intern(recording, code->function);
    row->store_line = wo_code_line(waiter->call.code, WO_MAX(waiter->call.offset, 0));
}

static void describe_queue(const wo_heap_walk *walk, wo_holder *holder) {
    uint32_t id = holder->examples[0];
    for (int hop = 0; id && hop < QUEUE_HOPS; hop++) {
        id = walk->tree.parents[id];
        PyObject *object = walk->heap.nodes.at[id].object;
        if (!wo_is_queue(object)) continue;
        holder->row.flags |= WO_HOLDER_QUEUE;
        if (!holder->row.capacity) holder->row.capacity = wo_queue_capacity(object);
        return;
    }
}

void wo_find_waiters(wo_heap_walk *walk) {
    tally *tallies = WO_NEW(tally, walk->holders.len);
    WO_EACH (id, walk->tree.order) {
        const wo_holder *holder = wo_holder_of(walk, *id);
        if (!holder || !(holder->row.flags & WO_HOLDER_MULTIPLIES)) continue;
        const wo_node *node = &walk->heap.nodes.at[*id];
        wo_waiter waiter = as_coroutine(node);
        if (!waiter.flag && node->flags & WO_NODE_ENTERS &&
            walk->paths.of_node[*id] == holder->path)
            waiter = as_thread(&walk->heap, node);
        if (waiter.flag) count_waiter(&tallies[holder - walk->holders.at], waiter);
    }
    WO_EACH (holder, walk->holders) {
        describe_waiters(&walk->answer->recording, &holder->row,
                         &tallies[holder - walk->holders.at]);
        if (holder->row.flags & WO_HOLDER_MULTIPLIES) describe_queue(walk, holder);
    }
    free(tallies);
}
