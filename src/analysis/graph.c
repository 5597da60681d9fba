#include "analysis/graph.h"

/* Both builders count each node's edges into first[node + 2] and call this. They then place each
 * edge at first[node + 1]++, which leaves `first` as it should be. */
static void sum_counts(wo_graph *graph) {
    for (uint32_t node = 0; node < graph->nodes; node++)
        graph->first[node + 2] += graph->first[node + 1];
}

static wo_graph empty_graph(uint32_t nodes, size_t edges) {
    return (wo_graph){nodes, WO_NEW(uint32_t, (size_t)nodes + 2), WO_NEW(uint32_t, edges)};
}

wo_graph wo_graph_build(uint32_t nodes, const wo_edge *edges, size_t count) {
    wo_graph graph = empty_graph(nodes, count);
    for (size_t i = 0; i < count; i++) graph.first[edges[i].from + 2]++;
    sum_counts(&graph);
    for (size_t i = 0; i < count; i++)
        graph.targets[graph.first[edges[i].from + 1]++] = edges[i].to;
    return graph;
}

wo_graph wo_graph_reverse(const wo_graph *graph) {
    size_t count = graph->first[graph->nodes];
    wo_graph reverse = empty_graph(graph->nodes, count);
    for (size_t i = 0; i < count; i++) reverse.first[graph->targets[i] + 2]++;
    sum_counts(&reverse);
    for (uint32_t node = 0; node < graph->nodes; node++)
        WO_TARGETS (target, graph, node) reverse.targets[reverse.first[*target + 1]++] = node;
    return reverse;
}

void wo_graph_free(wo_graph *graph) {
    free(graph->first);
    free(graph->targets);
    *graph = (wo_graph){0};
}
