/* The heap snapshot's child, from the heap to the answer. */
#ifndef WO_PROBE_HEAP_WALK_H
#define WO_PROBE_HEAP_WALK_H

#include "probe/heap/request.h"

/* Adds the heap snapshot and its holders to answer->recording, and fills the rest of the answer. */
void wo_walk_heap(const wo_request *request, wo_answer *answer);

#endif
