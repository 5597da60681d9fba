/* The state of one device when a snapshot's trace began, worked back from its last state. */
#ifndef WO_EXPLAIN_REWIND_H
#define WO_EXPLAIN_REWIND_H

#include "explain/snapshot.h"

typedef struct {
    uint64_t address, size;
    uint64_t requested;
    wo_snapshot_lane lane;
    uint32_t site; /* 0 if the trace frees it: the stack there may be that of the free */
    bool exact;    /* whether `size` was read, and not rounded up from `requested` */
} wo_start_block;

typedef struct {
    WO_VEC(wo_snapshot_segment) segments; /* by address; their block fields mean nothing */
    WO_VEC(wo_start_block) blocks;        /* in use, by address, and each inside a segment */
    uint64_t reserved;
} wo_trace_start;

/* The snapshot must be sealed. The caller frees the result with wo_trace_start_free(). */
wo_trace_start wo_rewind(const wo_snapshot *snapshot, uint32_t device);
void wo_trace_start_free(wo_trace_start *start);

#endif
