/* What each site held over a snapshot's trace, in requested bytes. */
#ifndef WO_EXPLAIN_TIMELINE_H
#define WO_EXPLAIN_TIMELINE_H

#include "explain/rewind.h"

typedef struct {
    uint64_t bytes, blocks;
} wo_holding;

typedef struct {
    uint32_t site;
    wo_holding at_end, at_peak;
    wo_holding growth; /* from start to end, if it grew steadily; else nothing */
} wo_site_history;

typedef struct {
    WO_VEC(wo_site_history) sites; /* by number; the caller frees it with WO_FREE */
    uint64_t allocations;
    uint64_t at_start, at_peak, at_end;
} wo_timeline;

wo_timeline wo_timeline_of(const wo_snapshot *snapshot, uint32_t device,
                           const wo_trace_start *start);

#endif
