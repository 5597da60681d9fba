/* Gives every node one parent, so that each byte has one holder: the most useful, which is not
 * always the nearest. The tree grows from the variables in the order of their ranks, then from what
 * C code holds, and last from cycles. */
#ifndef WO_PROBE_HEAP_SPANNING_TREE_H
#define WO_PROBE_HEAP_SPANNING_TREE_H

#include "probe/heap/graph.h"

/* The top of a tree that no variable reaches. */
typedef struct {
    uint32_t node;
    int root;          /* a WO_ROOT_ */
    const char *owner; /* the C code that holds it, if that is known */
} wo_orphan;

typedef struct {
    uint32_t *parents; /* 0 for a variable or an orphan */
    wo_ids order;      /* every node, each after its parent */
    WO_VEC(wo_orphan) orphans;
    uint32_t *components; /* of the nodes that no variable reaches */
} wo_spanning_tree;

void wo_spanning_tree_build(wo_spanning_tree *tree, wo_heap *heap);

#endif
