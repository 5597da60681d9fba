/* Tells which holders are queues, and which are threads or tasks that wait. */
#ifndef WO_PROBE_HEAP_WAITERS_H
#define WO_PROBE_HEAP_WAITERS_H

#include "probe/heap/holders.h"

/* Needs the holders' examples and counts. */
void wo_find_waiters(wo_heap_walk *walk);

#endif
