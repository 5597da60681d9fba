/* Finds who else leads to a holder's bytes, and how many of them dropping the holder would free. */
#ifndef WO_PROBE_HEAP_SHARING_H
#define WO_PROBE_HEAP_SHARING_H

#include "probe/heap/holders.h"

void wo_measure_sharing(wo_heap_walk *walk);

#endif
