/* How the caching allocator's reserve is split among streams and private pools. Needs the GIL and
 * wo_guarded(). */
#ifndef WO_PROBE_BLAME_RESERVE_H
#define WO_PROBE_BLAME_RESERVE_H

#include "probe/heap/request.h"

/* For a heap snapshot of a loop that makes streams or CUDA graphs: adds a row to the recording, and
 * gives the request its private pools. */
void wo_examine_reserve(wo_request *request);

#endif
