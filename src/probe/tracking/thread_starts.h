/* Where threads were started, by their `threading.get_ident()`. A later one may push one out. */
#ifndef WO_PROBE_TRACKING_THREAD_STARTS_H
#define WO_PROBE_TRACKING_THREAD_STARTS_H

#include "probe/tracking/state.h"

/* The calling thread, which holds the GIL, has started that one. */
void wo_on_thread_started(unsigned long ident);
/* 0 if that is not known, or if a dispatcher started it. */
uint32_t wo_thread_start_site(unsigned long ident);

#endif
