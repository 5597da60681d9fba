/* Picks the paths that are worth recording. */
#ifndef WO_PROBE_HEAP_HOLDERS_H
#define WO_PROBE_HEAP_HOLDERS_H

#include "probe/heap/request.h"

enum { WO_EXAMPLES = 3 };

typedef struct {
    uint32_t path;
    wo_holder_row row;
    uint32_t examples[WO_EXAMPLES]; /* the last nodes on the path, with different parents */
} wo_holder;

/* Everything that the child has worked out so far. */
typedef struct {
    const wo_request *request;
    wo_answer *answer;
    wo_heap heap;
    wo_spanning_tree tree;
    wo_paths paths;
    WO_VEC(wo_holder) holders;
    uint32_t *holder_of_path; /* an index plus one, or 0 */
} wo_heap_walk;

/* Fills `holders`, with their gains, and `holder_of_path`. */
void wo_pick_holders(wo_heap_walk *walk);
/* What the next heap snapshot of the loop will be compared with. */
void wo_keep_tallies(const wo_heap_walk *walk, wo_tallies *tallies);
/* The baseline's tally of that path, or a zero one. */
const wo_tally *wo_tally_before(const wo_baseline *baseline, uint64_t hash);

static inline wo_holder *wo_holder_of(const wo_heap_walk *walk, uint32_t node) {
    uint32_t number = walk->holder_of_path[walk->paths.of_node[node]];
    return number ? &walk->holders.at[number - 1] : NULL;
}

#endif
