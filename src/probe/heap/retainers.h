/* A holder is the one name that bytes are counted under. Its retainers are all the variables that
 * lead to them, and each has to let go before they are freed. */
#ifndef WO_PROBE_HEAP_RETAINERS_H
#define WO_PROBE_HEAP_RETAINERS_H

#include "probe/heap/holders.h"

/* Replaces the recording's retainers with those of the question's subject, or else all holders'. */
void wo_record_retainers(wo_heap_walk *walk);

#endif
