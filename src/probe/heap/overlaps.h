/* A storage can lie inside another, as the weights of a checkpoint do in its one mapped file. */
#ifndef WO_PROBE_HEAP_OVERLAPS_H
#define WO_PROBE_HEAP_OVERLAPS_H

#include "probe/heap/graph.h"

/* Leaves the bytes to the outer one, and makes the inner one lead to it. */
void wo_heap_merge_overlaps(wo_heap *heap);

#endif
