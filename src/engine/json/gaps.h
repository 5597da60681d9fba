/* What a report cannot vouch for: memory that was not followed, and loops too short to judge. */
#ifndef WO_ENGINE_JSON_GAPS_H
#define WO_ENGINE_JSON_GAPS_H

#include "base/buffer.h"
#include "engine/finding.h"

/* Writes the report's `gaps`. The job `succeeded` if it has ended with status 0. */
void wo_write_gaps(wo_buffer *out, const wo_recorded *processes, size_t count,
                   const wo_findings *findings, bool succeeded);

#endif
