/* What is measured at each pass of a loop. A pass only tries the loop's lock: threads in the same
 * loop skip a measurement rather than wait. */
#ifndef WO_GAUGES_H
#define WO_GAUGES_H

#include "probe/trace/loops.h"

/* The loop with that index in the frame at `level` of the thread's stack has made a pass. */
void wo_loop_pass(wo_thread *thread, int level, int index);
/* Enters the reading of a gauge that could not be taken inside a hook. */
void wo_loop_measure(wo_thread *thread, wo_loop *loop, int gauge, long level, long quantum);

#endif
