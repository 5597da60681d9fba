#include "probe/heap/sharing.h"

#include "analysis/thresholds.h"

static int64_t size_of(const wo_holder *holder) {
    return holder->row.sum[WO_SUM_TENSOR_BYTES] + holder->row.sum[WO_SUM_HOST_BYTES];
}

static bool leads_to(const wo_paths *paths, uint32_t path, uint32_t descendant) {
    while (descendant > path) descendant = paths->all.at[descendant].parent;
    return descendant == path;
}

/* Whether the edge leads into the holder from something else that would go on keeping it. */
static bool is_second_way(const wo_heap_walk *walk, const wo_holder *holder, wo_edge edge) {
    const wo_paths *paths = &walk->paths;
    uint32_t path = paths->of_node[edge.from];
    const wo_variable *variable = paths->all.at[path].variable;
    /* A library's arguments only pass it on. */
    bool in_passing = !variable || (variable->in_library && variable->scope);
    /* A second way to the same container changes nothing: it is the contents that must go. */
    bool is_container = paths->of_node[edge.to] == holder->path && holder->row.count < 2 &&
                        walk->heap.nodes.at[edge.to].kind == WO_NODE_OBJECT;
    return !in_passing && !is_container && holder != wo_holder_of(walk, edge.from) &&
           !leads_to(paths, path, holder->path) &&
           !(walk->heap.nodes.at[edge.from].flags & WO_NODE_MODULE);
}

/* Takes all of the holder that `start` reaches out of what it holds alone. */
static void mark_shared(const wo_heap_walk *walk, wo_holder *holder, uint32_t start, bool *shared) {
    if (shared[start]) return;
    wo_ids pending = {0};
    shared[start] = true;
    WO_PUSH(pending, start);
    while (pending.len) {
        uint32_t id = WO_POP(pending);
        holder->row.exclusive -= walk->heap.nodes.at[id].bytes;
        WO_TARGETS (target, &walk->heap.graph, id) {
            if (shared[*target] || wo_holder_of(walk, *target) != holder) continue;
            shared[*target] = true;
            WO_PUSH(pending, *target);
        }
    }
    WO_FREE(pending);
}

/* For one holder, the path with the most weight behind its edges into it. */
typedef struct {
    uint32_t path;
    int64_t weight;
} sharer;

static void name_sharer(wo_heap_walk *walk, wo_holder *holder, sharer best) {
    if (!best.path || WO_SHARER_DIVISOR * best.weight < size_of(holder)) return;
    wo_buffer text = {0};
    wo_path_print(&text, &walk->paths, best.path);
    holder->row.sharer = wo_intern(&walk->answer->recording, text.at);
    wo_buffer_free(&text);
}

void wo_measure_sharing(wo_heap_walk *walk) {
    const wo_paths *paths = &walk->paths;
    sharer *best = WO_NEW(sharer, walk->holders.len);
    bool *shared = WO_NEW(bool, walk->heap.nodes.len);
    wo_map weights = {0};
    WO_EACH (holder, walk->holders) holder->row.exclusive = size_of(holder);
    WO_EACH (edge, walk->heap.edges) {
        wo_holder *holder = wo_holder_of(walk, edge->to);
        if (!holder || !is_second_way(walk, holder, *edge)) continue;
        uint32_t path = paths->of_node[edge->from];
        size_t index = (size_t)(holder - walk->holders.at);
        uint64_t *weight = wo_map_slot(&weights, (uint64_t)path << 32 | index);
        *weight += (uint64_t)paths->weights[edge->to];
        if ((int64_t)*weight > best[index].weight) best[index] = (sharer){path, (int64_t)*weight};
        /* What hangs from the holder would go with it. */
        if (!leads_to(paths, holder->path, path)) mark_shared(walk, holder, edge->to, shared);
    }
    WO_EACH (holder, walk->holders) name_sharer(walk, holder, best[holder - walk->holders.at]);
    wo_map_free(&weights);
    free(shared);
    free(best);
}
