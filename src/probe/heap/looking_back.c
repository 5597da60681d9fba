#include "probe/heap/looking_back.h"

enum { HAS_NEW = 1, HAS_OLD = 2 };

/* For each node, whether it came after the tick. */
static bool *find_new(const wo_heap *heap, const wo_spanning_tree *tree, long tick) {
    uint8_t *below = WO_NEW(uint8_t, heap->nodes.len);
    for (size_t i = tree->order.len; i--;) {
        uint32_t id = tree->order.at[i];
        const wo_node *node = &heap->nodes.at[id];
        if (node->kind == WO_NODE_STORAGE)
            below[id] |= (long)heap->blocks.at[node->detail].birth > tick ? HAS_NEW : HAS_OLD;
        below[tree->parents[id]] |= below[id];
    }
    bool *is_new = WO_NEW(bool, heap->nodes.len);
    WO_EACH (id, tree->order) is_new[*id] = below[*id] == HAS_NEW || is_new[tree->parents[*id]];
    free(below);
    return is_new;
}

wo_tallies wo_look_back(const wo_heap *heap, const wo_spanning_tree *tree, const wo_paths *paths,
                        long tick) {
    bool *is_new = find_new(heap, tree, tick);
    wo_tally *tallies = WO_NEW(wo_tally, paths->all.len);
    WO_EACH (id, tree->order) {
        uint32_t parent = tree->parents[*id];
        if (!is_new[*id]) {
            wo_tally *tally = &tallies[paths->of_node[*id]];
            tally->count += (heap->nodes.at[*id].flags & WO_NODE_ENTERS) != 0;
            wo_node_add_to(tally->sum, heap, *id);
        } else if (!is_new[parent] && heap->nodes.at[parent].items) {
            tallies[paths->of_node[parent]].sum[WO_SUM_ITEMS]--;
        }
    }
    for (size_t id = paths->all.len; id--;) {
        const wo_path *path = &paths->all.at[id];
        for (int i = 0; id && i < WO_SUMS; i++) tallies[path->parent].sum[i] += tallies[id].sum[i];
        tallies[id].hash = path->tally.hash;
    }
    free(is_new);
    return (wo_tallies){tallies, paths->all.len, paths->all.len};
}
