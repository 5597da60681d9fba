/* Finds out whether memory that no variable holds is in one of PyTorch's own stores. No walk can
 * see into those, so a forked child empties each in turn, and notes what that frees. */
#ifndef WO_PROBE_HEAP_TORCH_STORES_H
#define WO_PROBE_HEAP_TORCH_STORES_H

#include "probe/heap/request.h"

/* Whether the request's heap snapshot, in the recording, left growth that they might explain. */
bool wo_stores_are_suspect(const wo_request *request, const wo_recording *recording);
/* For wo_work_in_child(). Adds a holder to that heap snapshot for each store that has grown. */
void wo_measure_stores(const wo_request *request, wo_answer *answer);

#endif
