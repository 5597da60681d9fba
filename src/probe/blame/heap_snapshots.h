/* Takes a heap snapshot, compares it with the loop's last one, and starts the line tracer on what
 * grew. Needs the GIL and wo_guarded(). */
#ifndef WO_PROBE_BLAME_HEAP_SNAPSHOTS_H
#define WO_PROBE_BLAME_HEAP_SNAPSHOTS_H

#include "probe/heap/question.h"
#include "probe/tracking/loops.h"

/* `reason` is a WO_FOR_. `loop` may be NULL for those that compare nothing. */
void wo_take_heap_snapshot(wo_loop *loop, int reason);
/* An inventory that the program asked for. */
void wo_take_inventory(const wo_question *question);
void wo_heap_snapshots_clear(void);

#endif
