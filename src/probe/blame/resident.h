/* Resident memory that is in no live block: what malloc has been given back, and cannot return. */
#ifndef WO_PROBE_BLAME_RESIDENT_H
#define WO_PROBE_BLAME_RESIDENT_H

#include "probe/tracking/loops.h"

/* Brings the loop's row up to date with the process's latest reading, and measures
 * WO_METRIC_IDLE. Needs the GIL and wo_guarded(). */
void wo_examine_resident(wo_thread *thread, wo_loop *loop);

#endif
