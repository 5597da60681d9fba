/* The edges that Python's collector cannot see: through autograd, views, arrays and storages. */
#ifndef WO_PROBE_HEAP_NATIVE_EDGES_H
#define WO_PROBE_HEAP_NATIVE_EDGES_H

#include "probe/heap/request.h"

/* Follows them from every node. Nodes from `untraversed` on still lack their visible edges too.
 * Never call this in the program's own process: it leaves a wrapper on each autograd node, and a
 * long chain of those overflows the stack when it is freed. */
void wo_heap_add_native_edges(wo_heap *heap, uint32_t untraversed);
/* Leads each CUDA graph to its private pool, if the request has that. */
void wo_heap_link_pools(wo_heap *heap, const wo_request *request);

/* The block's node, perhaps new. */
uint32_t wo_heap_storage(wo_heap *heap, const wo_block *block, unsigned flags);

#endif
