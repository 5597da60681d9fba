/* Tarjan's strongly connected components, and the shortest cycle within one. */
#include "analysis/graph.h"
#include "base/map.h"

typedef struct {
    uint32_t node, cursor, low;
} visit;

typedef struct {
    const wo_graph *graph;
    const bool *included;
    uint32_t *numbers, *components;
    uint32_t visited, found;
    WO_VEC(visit) visits;
    wo_ids open; /* visited, and in no component yet */
} search;

static void enter(search *self, uint32_t node) {
    self->numbers[node] = ++self->visited;
    WO_PUSH(self->visits, (visit){node, self->graph->first[node], self->visited});
    WO_PUSH(self->open, node);
}

static void leave(search *self) {
    visit done = WO_POP(self->visits);
    if (self->visits.len) WO_LAST(self->visits).low = WO_MIN(WO_LAST(self->visits).low, done.low);
    if (done.low != self->numbers[done.node]) return;
    while (self->components[done.node] == WO_NO_NODE)
        self->components[WO_POP(self->open)] = self->found;
    self->found++;
}

static void explore(search *self, uint32_t start) {
    enter(self, start);
    while (self->visits.len) {
        visit *top = &WO_LAST(self->visits);
        if (top->cursor == self->graph->first[top->node + 1]) {
            leave(self);
            continue;
        }
        uint32_t next = self->graph->targets[top->cursor++];
        if (!self->included[next]) continue;
        if (!self->numbers[next])
            enter(self, next);
        else if (self->components[next] == WO_NO_NODE)
            top->low = WO_MIN(top->low, self->numbers[next]);
    }
}

uint32_t *wo_components(const wo_graph *graph, const bool *included) {
    search self = {.graph = graph,
                   .included = included,
                   .numbers = WO_NEW(uint32_t, graph->nodes),
                   .components = WO_NEW(uint32_t, graph->nodes)};
    memset(self.components, 0xff, graph->nodes * sizeof(uint32_t));
    for (uint32_t node = 0; node < graph->nodes; node++)
        if (included[node] && !self.numbers[node]) explore(&self, node);
    free(self.numbers);
    WO_FREE(self.visits);
    WO_FREE(self.open);
    return self.components;
}

/* The first node found, breadth first, with an edge back to `start`. */
static uint32_t find_way_back(const wo_graph *graph, const uint32_t *components, uint32_t start,
                              wo_map *came_from) {
    wo_ids queue = {0};
    uint32_t last = WO_NO_NODE;
    WO_PUSH(queue, start);
    for (size_t next = 0; next < queue.len && last == WO_NO_NODE; next++) {
        uint32_t node = queue.at[next];
        WO_TARGETS (target, graph, node) {
            if (*target == start) last = node;
            if (components[*target] != components[start]) continue;
            uint64_t *source = wo_map_slot(came_from, (uint64_t)*target + 1);
            if (*source) continue;
            *source = (uint64_t)node + 1;
            WO_PUSH(queue, *target);
        }
    }
    WO_FREE(queue);
    return last;
}

void wo_shortest_cycle(const wo_graph *graph, const uint32_t *components, uint32_t start,
                       wo_ids *cycle) {
    wo_map came_from = {0};
    wo_ids backward = {0};
    uint32_t node = find_way_back(graph, components, start, &came_from);
    if (node != WO_NO_NODE) WO_PUSH(*cycle, start);
    for (; node != WO_NO_NODE && node != start;
         node = (uint32_t)(wo_map_get(&came_from, (uint64_t)node + 1) - 1))
        WO_PUSH(backward, node);
    while (backward.len) WO_PUSH(*cycle, WO_POP(backward));
    WO_FREE(backward);
    wo_map_free(&came_from);
}
