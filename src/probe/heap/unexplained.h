/* Growth that no object accounts for. It needs only the ledger and the samples, so it is also all
 * that is left to say when the heap could not be walked. */
#ifndef WO_PROBE_HEAP_UNEXPLAINED_H
#define WO_PROBE_HEAP_UNEXPLAINED_H

#include "probe/heap/request.h"

/* `heap` may be NULL. `explained` is how much the host memory of all its objects grew. */
void wo_record_unexplained(wo_recording *recording, const wo_request *request, const wo_heap *heap,
                           int64_t explained);

#endif
