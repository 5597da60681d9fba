/* Runs a heap walk in a forked child that the program never sees, and waits for it. */
#ifndef WO_PROBE_HEAP_CHILD_H
#define WO_PROBE_HEAP_CHILD_H

#include "probe/heap/request.h"

/* Needs the GIL, and keeps it. The child adds to its copy of `recording`. Returns NULL with
 * `answer` filled, or else why it failed; the caller frees the answer in either case. */
const char *wo_walk_in_child(const wo_request *request, const wo_recording *recording,
                             wo_answer *answer);

typedef void wo_child_work(const wo_request *request, wo_answer *answer);
/* The same for other work, which may free things: its child has none of the program's files. */
const char *wo_work_in_child(wo_child_work *work, const wo_request *request,
                             const wo_recording *recording, wo_answer *answer);

#endif
