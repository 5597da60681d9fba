#include "probe/census/sharing.h"

#include "analysis/thresholds.h"

/* Another path shares a holder when it leads to at least one part in this many. */
enum { SHARED_PART = 4 };

static int64_t size_of(const wo_holder *holder) {
    return holder->row.sum[WO_SUM_TENSOR_BYTES] + holder->row.sum[WO_SUM_HOST_BYTES];
}

/* The holder's own container, or anything on the way to it, is no second holder. */
static bool leads_to(const wo_paths *paths, uint32_t path, uint32_t descendant) {
    while (descendant > path) descendant = paths->all.at[descendant].parent;
    return descendant == path;
}

/* The path with the most weight behind its edges into each holder, or 0. */
static uint32_t *find_sharers(const wo_survey *survey) {
    const wo_paths *paths = &survey->paths;
    uint32_t *sharers = WO_NEW(uint32_t, survey->holders.len);
    uint64_t *best = WO_NEW(uint64_t, survey->holders.len);
    wo_map weights = {0};
    WO_EACH (edge, survey->heap.edges) {
        const wo_holder *holder = wo_holder_of(survey, edge->to);
        uint32_t path = paths->of_node[edge->from];
        const wo_variable *variable = paths->all.at[path].variable;
        /* A library's arguments only pass it on. */
        bool in_passing = !variable || (variable->in_library && variable->scope);
        if (!holder || in_passing || holder == wo_holder_of(survey, edge->from)) continue;
        /* A second way to the same container changes nothing: it is the contents that must go. */
        bool is_container = paths->of_node[edge->to] == holder->path && holder->row.count < 2 &&
                            survey->heap.nodes.at[edge->to].kind == WO_NODE_OBJECT;
        if (is_container || leads_to(paths, path, holder->path) ||
            survey->heap.nodes.at[edge->from].flags & WO_NODE_MODULE)
            continue;
        size_t index = (size_t)(holder - survey->holders.at);
        uint64_t *weight = wo_map_slot(&weights, (uint64_t)path << 32 | index);
        *weight += (uint64_t)paths->weights[edge->to];
        if (*weight <= best[index] || SHARED_PART * (int64_t)*weight < size_of(holder)) continue;
        best[index] = *weight;
        sharers[index] = path;
    }
    wo_map_free(&weights);
    free(best);
    return sharers;
}

/* A node goes with its holder if every way to it is through the holder or its container. */
static void measure_exclusive(wo_survey *survey) {
    const wo_heap *heap = &survey->heap;
    uint32_t *dominators = wo_dominators(&heap->graph, 0);
    bool *exclusive = WO_NEW(bool, heap->nodes.len);
    WO_EACH (id, survey->claims.order) {
        wo_holder *holder = wo_holder_of(survey, *id);
        if (!holder) continue;
        uint32_t above = dominators[*id];
        const wo_path *path = &survey->paths.all.at[holder->path];
        if (above == WO_NO_NODE || heap->nodes.at[*id].kind == WO_NODE_VARIABLE)
            exclusive[*id] = true;
        else if (above && wo_holder_of(survey, above) == holder)
            exclusive[*id] = exclusive[above];
        else
            exclusive[*id] = above && survey->paths.of_node[above] == path->parent;
        if (!exclusive[*id]) holder->row.exclusive -= heap->nodes.at[*id].bytes;
    }
    free(exclusive);
    free(dominators);
}

/* Dominators are a sixth of a census, and one that is only a baseline shows hardly any holder. */
static bool may_be_shown(const wo_survey *survey, const wo_holder *holder) {
    const wo_census_row *census = &survey->request->row;
    return census->reason != WO_FOR_GROWTH || holder->row.root > WO_ROOT_NATIVE ||
           holder->row.graph_passes >= WO_LONG_GRAPH_CHECK / 2 ||
           (census->baseline_tick && wo_weight(holder->row.gain) > 0);
}

void wo_measure_sharing(wo_survey *survey) {
    uint32_t *sharers = find_sharers(survey);
    bool heavy_sharing = false;
    WO_EACH (holder, survey->holders) {
        holder->row.exclusive = size_of(holder);
        uint32_t sharer = sharers[holder - survey->holders.at];
        if (!sharer) continue;
        wo_buffer text = {0};
        wo_path_print(&text, &survey->paths, sharer);
        holder->row.sharer = wo_intern(&survey->answer->recording, text.at);
        heavy_sharing |=
            (holder->row.storages || holder->row.sum[WO_SUM_NODES]) && may_be_shown(survey, holder);
        wo_buffer_free(&text);
    }
    free(sharers);
    if (heavy_sharing) measure_exclusive(survey);
}
