/* An inventory lists only the largest holders, and this is what all of them come to. */
#ifndef WO_PROBE_HEAP_TOTALS_H
#define WO_PROBE_HEAP_TOTALS_H

#include "probe/heap/graph.h"

#include "recording/recording.h"

/* Replaces the recording's totals with the ledger's bytes and those that only the heap shows. */
void wo_record_totals(wo_recording *recording, const wo_heap *heap);

#endif
