/* Observes which line changes a holder, by tracing lines for a pass or two. It keeps nothing
 * alive. It does not start while another tracer, such as a debugger, is installed. Needs the GIL.
 */
#ifndef WO_WATCH_H
#define WO_WATCH_H

#include "probe/census/request.h"

/* What it sees goes to the holders' rows in the archive. `patience` is the most passes of the loop
 * that it waits for a change. */
void wo_watch_start(const wo_targets *targets, const wo_loop *loop, long patience);
/* Takes in threads that have started since. */
void wo_watch_new_threads(void);
void wo_watch_stop(void);

#endif
