/* The cycle that `x += x * y` makes: the product saves `x`, and `x` then owns the product's node.
 */
#ifndef WO_PROBE_HEAP_IN_PLACE_H
#define WO_PROBE_HEAP_IN_PLACE_H

#include "probe/heap/graph.h"

/* Autograd makes no cycle by itself. If one runs through nothing but its nodes, and tensors that
 * they saved as they were, then one of those was changed in place afterwards. */
bool wo_saves_itself(const wo_heap *heap, const wo_ids *cycle);
/* The newest storage that the cycle's nodes and those just before them saved; zeroed if none. */
wo_block wo_newest_operand(const wo_heap *heap, const wo_ids *cycle);

#endif
