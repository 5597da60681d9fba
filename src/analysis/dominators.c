/* Lengauer and Tarjan's algorithm with path compression. Nodes are renumbered from 1 in
 * depth-first order, and 0 means none. */
#include "analysis/graph.h"

typedef struct {
    uint32_t node, parent, semi, dominator;
    uint32_t ancestor, best;      /* in the forest of those already processed */
    uint32_t bucket, next_member; /* those whose semidominator this is */
} vertex;

/* Returns how many nodes the root reaches. */
static uint32_t number(const wo_graph *graph, uint32_t root, uint32_t *numbers, vertex *vertices) {
    uint32_t *cursor = WO_NEW(uint32_t, (size_t)graph->nodes + 1);
    uint32_t count = 1;
    numbers[root] = 1;
    vertices[1] = (vertex){.node = root, .semi = 1, .best = 1};
    cursor[1] = graph->first[root];
    for (uint32_t at = 1; at;) {
        if (cursor[at] == graph->first[vertices[at].node + 1]) {
            at = vertices[at].parent;
            continue;
        }
        uint32_t node = graph->targets[cursor[at]++];
        if (numbers[node]) continue;
        numbers[node] = ++count;
        vertices[count] = (vertex){.node = node, .parent = at, .semi = count, .best = count};
        cursor[count] = graph->first[node];
        at = count;
    }
    free(cursor);
    return count;
}

/* The vertex with the least semidominator on the forest path above `start`. */
static uint32_t evaluate(vertex *vertices, uint32_t start, wo_ids *path) {
    for (uint32_t at = start; vertices[vertices[at].ancestor].ancestor; at = vertices[at].ancestor)
        WO_PUSH(*path, at);
    while (path->len) {
        vertex *below = &vertices[WO_POP(*path)];
        const vertex *above = &vertices[below->ancestor];
        if (vertices[above->best].semi < vertices[below->best].semi) below->best = above->best;
        below->ancestor = above->ancestor;
    }
    return vertices[start].best;
}

uint32_t *wo_dominators(const wo_graph *graph, uint32_t root) {
    uint32_t *numbers = WO_NEW(uint32_t, graph->nodes);
    vertex *vertices = WO_NEW(vertex, (size_t)graph->nodes + 1);
    uint32_t count = number(graph, root, numbers, vertices);
    wo_graph reverse = wo_graph_reverse(graph);
    wo_ids path = {0};
    for (uint32_t at = count; at > 1; at--) {
        vertex *self = &vertices[at];
        WO_TARGETS (source, &reverse, self->node) {
            if (!numbers[*source]) continue;
            uint32_t semi = vertices[evaluate(vertices, numbers[*source], &path)].semi;
            self->semi = WO_MIN(self->semi, semi);
        }
        self->next_member = vertices[self->semi].bucket;
        vertices[self->semi].bucket = at;
        self->ancestor = self->parent;
        vertex *parent = &vertices[self->parent];
        for (uint32_t member = parent->bucket; member; member = vertices[member].next_member) {
            uint32_t best = evaluate(vertices, member, &path);
            bool lower = vertices[best].semi < vertices[member].semi;
            vertices[member].dominator = lower ? best : self->parent;
        }
        parent->bucket = 0;
    }
    uint32_t *dominators = memset(numbers, 0xff, graph->nodes * sizeof *numbers);
    for (uint32_t at = 2; at <= count; at++) {
        vertex *self = &vertices[at];
        if (self->dominator != self->semi) self->dominator = vertices[self->dominator].dominator;
        dominators[self->node] = vertices[self->dominator].node;
    }
    WO_FREE(path);
    wo_graph_free(&reverse);
    free(vertices);
    return dominators;
}
