/* The verdict of `whyoom explain` on a message, as JSON. docs/json.md lists its keys. */
#ifndef WO_EXPLAIN_MESSAGE_REPORT_H
#define WO_EXPLAIN_MESSAGE_REPORT_H

#include "analysis/oom.h"
#include "base/buffer.h"

/* Writes into the caller's empty buffer. `cached` says that the caching allocator wrote the
 * message, so that its request may be a new segment's size and not a tensor's. */
void wo_message_report(const wo_oom_figures *figures, bool cached, wo_buffer *out);

#endif
