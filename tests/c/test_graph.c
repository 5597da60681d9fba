#include "analysis/graph.h"
#include "check.h"

enum { SMALL = 14, ROUNDS = 400, DEEP = 1000000 };

static wo_graph random_graph(uint64_t *seed) {
    wo_edge edges[3 * SMALL];
    uint32_t count = draw(seed, WO_COUNT(edges));
    for (uint32_t i = 0; i < count; i++) edges[i] = (wo_edge){draw(seed, SMALL), draw(seed, SMALL)};
    return wo_graph_build(SMALL, edges, count);
}

/* The nodes that `start` reaches, as bits. */
static uint32_t reach(const wo_graph *graph, uint32_t start) {
    uint32_t seen = 1U << start;
    for (int round = 0; round < SMALL; round++)
        for (uint32_t node = 0; node < SMALL; node++)
            WO_TARGETS (target, graph, node)
                if (seen >> node & 1) seen |= 1U << *target;
    return seen;
}

TEST(components_are_the_nodes_that_reach_each_other) {
    bool all[SMALL];
    memset(all, true, sizeof all);
    for (uint64_t round = 0, seed = 2; round < ROUNDS; round++) {
        wo_graph graph = random_graph(&seed);
        uint32_t *components = wo_components(&graph, all);
        for (uint32_t a = 0; a < SMALL; a++)
            for (uint32_t b = 0; b < a; b++) {
                bool forth = reach(&graph, a) >> b & 1, back = reach(&graph, b) >> a & 1;
                assert_int_equal(components[a] == components[b], forth && back);
                if (forth) assert_true(components[b] <= components[a]);
            }
        free(components);
        wo_graph_free(&graph);
    }
}

TEST(a_ring_of_a_million_nodes_needs_no_stack) {
    wo_edges edges = {0};
    for (uint32_t node = 0; node < DEEP; node++) WO_PUSH(edges, (wo_edge){node, (node + 1) % DEEP});
    WO_PUSH(edges, (wo_edge){DEEP / 2, 0});
    wo_graph graph = wo_graph_build(DEEP, edges.at, edges.len);
    bool *all = memset(WO_NEW(bool, DEEP), true, DEEP);
    uint32_t *components = wo_components(&graph, all);
    wo_ids cycle = {0};
    wo_shortest_cycle(&graph, components, 0, &cycle);
    assert_int_equal(components[DEEP - 1], components[0]);
    assert_int_equal(cycle.len, DEEP / 2 + 1);
    WO_FREE(cycle);
    WO_FREE(edges);
    free(components);
    free(all);
    wo_graph_free(&graph);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(components_are_the_nodes_that_reach_each_other),
        cmocka_unit_test(a_ring_of_a_million_nodes_needs_no_stack),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
