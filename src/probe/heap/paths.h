/* Sums the heap by path: the way from a root to a node, with indices erased. Two heap snapshots are
 * compared path by path. */
#ifndef WO_PROBE_HEAP_PATHS_H
#define WO_PROBE_HEAP_PATHS_H

#include "analysis/thresholds.h"
#include "probe/heap/edge_names.h"
#include "probe/heap/spanning_tree.h"

/* What is remembered of a path from one heap snapshot to the next. */
typedef struct {
    uint64_t hash;
    int64_t count;
    int64_t sum[WO_SUMS]; /* over the path and all below it */
} wo_tally;

typedef struct {
    wo_tally tally;
    uint32_t parent, depth;
    wo_edge_name edge;
    int root; /* a WO_ROOT_ */
    const wo_variable *variable;
    uint32_t cycle;    /* for a cycle, a node on it */
    int64_t own_nodes; /* of autograd, on this very path */
    bool feeds;        /* it, or something below it */
} wo_path;

typedef struct {
    WO_VEC(wo_path) all; /* each after its parent; 0 is the parent of the roots */
    wo_map by_hash;
    uint32_t *of_node;
    int64_t *weights; /* of each node with all below it in the spanning tree */
} wo_paths;

void wo_paths_build(wo_paths *paths, wo_heap *heap, const wo_spanning_tree *tree);
void wo_path_print(wo_buffer *out, const wo_paths *paths, uint32_t path);
/* Prints a cycle through the node. Returns the last attribute on it. */
wo_edge_name wo_cycle_print(wo_buffer *out, wo_heap *heap, const wo_spanning_tree *tree,
                            uint32_t node);
void wo_node_add_to(int64_t *sum, const wo_heap *heap, uint32_t node);

/* One figure by which to rank sums, or gains. */
static inline int64_t wo_weight(const int64_t *sum) {
    return sum[WO_SUM_TENSOR_BYTES] + WO_MAX(sum[WO_SUM_HOST_BYTES], sum[WO_SUM_COPIED_BYTES]) +
           WO_DESCRIPTOR_WEIGHT *
               (sum[WO_SUM_DESCRIPTORS] + sum[WO_SUM_OPAQUE] / WO_OPAQUE_PER_DESCRIPTOR);
}

#endif
