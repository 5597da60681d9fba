/* Works out what the line tracer should watch for a holder. */
#ifndef WO_PROBE_HEAP_WATCHPOINTS_H
#define WO_PROBE_HEAP_WATCHPOINTS_H

#include "probe/heap/holders.h"

/* `row` is the holder's place in the recording. */
void wo_add_watchpoints(wo_heap_walk *walk, const wo_holder *holder, size_t row);

#endif
