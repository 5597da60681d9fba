/* What the objects around a holder say about why it keeps its memory. */
#ifndef WO_PROBE_HEAP_SURROUNDINGS_H
#define WO_PROBE_HEAP_SURROUNDINGS_H

#include "probe/heap/holders.h"

/* Sets WO_HOLDER_KEYS, WO_HOLDER_IN_MODULE and WO_HOLDER_WEIGHTS_APART, once holders are named. */
void wo_mark_surroundings(wo_heap_walk *walk);
/* The dict in which a bounded functools cache looks up its keys; 0 if the node is no such cache. */
uint32_t wo_cache_table(const wo_heap *heap, uint32_t node);

#endif
