/* The report of `whyoom explain` on a snapshot, as JSON. docs/json.md lists its keys. */
#ifndef WO_EXPLAIN_SNAPSHOT_REPORT_H
#define WO_EXPLAIN_SNAPSHOT_REPORT_H

#include "base/buffer.h"
#include "explain/snapshot.h"

/* Writes into the caller's empty buffer. The snapshot must be sealed. */
void wo_snapshot_report(const wo_snapshot *snapshot, wo_buffer *out);

#endif
