/* The report of `whyoom explain` on a message, as JSON. docs/explain.md lists its keys. */
#ifndef WO_ALLOCATOR_MESSAGE_REPORT_H
#define WO_ALLOCATOR_MESSAGE_REPORT_H

#include "allocator/search.h"
#include "base/buffer.h"

/* Writes into the caller's empty buffer. "message" is null if none was found. */
void wo_oom_report(const wo_oom_found *found, wo_buffer *out);

#endif
