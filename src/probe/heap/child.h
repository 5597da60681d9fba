/* Runs a heap walk in a forked child that the program never sees, and waits for it. */
#ifndef WO_PROBE_HEAP_CHILD_H
#define WO_PROBE_HEAP_CHILD_H

#include "probe/heap/request.h"

/* Needs the GIL, and keeps it. The child adds to its copy of `recording`. Returns NULL with
 * `answer` filled, or else why it failed; the caller frees the answer in either case. */
const char *wo_walk_in_child(const wo_request *request, const wo_recording *recording,
                             wo_answer *answer);

#endif
