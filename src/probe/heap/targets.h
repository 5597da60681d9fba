/* Works out what the watch should look at for a holder. */
#ifndef WO_PROBE_HEAP_TARGETS_H
#define WO_PROBE_HEAP_TARGETS_H

#include "probe/heap/holders.h"

/* `row` is the holder's place in the recording. */
void wo_add_targets(wo_heap_walk *walk, const wo_holder *holder, size_t row);

#endif
