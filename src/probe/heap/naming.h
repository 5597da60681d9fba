/* Puts the holders into words and into the recording. */
#ifndef WO_PROBE_HEAP_NAMING_H
#define WO_PROBE_HEAP_NAMING_H

#include "probe/heap/holders.h"

/* Fills in each row's path, scope, owner, count, capacity and store. */
void wo_name_holders(wo_heap_walk *walk);
/* Records the context managers in the user's variables: one may be what native memory waits for. */
void wo_record_contexts(wo_heap_walk *walk);

#endif
