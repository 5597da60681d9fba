/* Directed graphs and the algorithms that a heap snapshot needs. None of them recurses: a chain of
 * a million autograd nodes is an ordinary input. */
#ifndef WO_ANALYSIS_GRAPH_H
#define WO_ANALYSIS_GRAPH_H

#include "base/vec.h"

#define WO_NO_NODE UINT32_MAX

typedef struct {
    uint32_t from, to;
} wo_edge;

typedef WO_VEC(wo_edge) wo_edges;

/* The edges of node n lead to targets[first[n]] up to targets[first[n + 1] - 1], in the order in
 * which they were given. */
typedef struct {
    uint32_t nodes;
    uint32_t *first, *targets;
} wo_graph;

#define WO_TARGETS(target, graph, node)                                      \
    for (const uint32_t *(target) = (graph)->targets + (graph)->first[node]; \
         (target) < (graph)->targets + (graph)->first[(node) + 1]; (target)++)

wo_graph wo_graph_build(uint32_t nodes, const wo_edge *edges, size_t count);
wo_graph wo_graph_reverse(const wo_graph *graph);
void wo_graph_free(wo_graph *graph);

/* The number of each node's strongly connected component, among the nodes that are `included`;
 * WO_NO_NODE for the others. An edge never leads to a component with a higher number. The caller
 * frees the array. */
uint32_t *wo_components(const wo_graph *graph, const bool *included);

/* Appends a shortest cycle through `start`, beginning with it. Nothing if it lies on none. */
void wo_shortest_cycle(const wo_graph *graph, const uint32_t *components, uint32_t start,
                       wo_ids *cycle);

#endif
