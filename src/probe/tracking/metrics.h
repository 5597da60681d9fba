/* What is measured at each iteration of a loop. An iteration only tries the loop's lock: threads in
 * the same loop skip a measurement rather than wait. */
#ifndef WO_PROBE_TRACKING_METRICS_H
#define WO_PROBE_TRACKING_METRICS_H

#include "probe/tracking/loops.h"

/* The loop with that index in the frame at `level` of the thread's stack has made an iteration. */
void wo_loop_iteration(wo_thread *thread, int level, int index);
/* The handler at `level` has been called. */
void wo_handler_call(wo_thread *thread, int level);
/* Enters the reading of a metric that could not be taken inside a hook. */
void wo_loop_measure(wo_thread *thread, wo_loop *loop, int metric, long level, long quantum);

#endif
