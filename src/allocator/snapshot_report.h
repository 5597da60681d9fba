/* The report of `whyoom explain` on a snapshot, as JSON. docs/explain.md lists its keys. */
#ifndef WO_ALLOCATOR_SNAPSHOT_REPORT_H
#define WO_ALLOCATOR_SNAPSHOT_REPORT_H

#include "allocator/snapshot.h"
#include "base/buffer.h"

/* Writes into the caller's empty buffer. The snapshot must be sealed. */
void wo_snapshot_report(const wo_snapshot *snapshot, wo_buffer *out);

#endif
