/* What the job's peak was made of, and what would lower it. */
#ifndef WO_ENGINE_JSON_PEAK_H
#define WO_ENGINE_JSON_PEAK_H

#include "base/buffer.h"
#include "engine/finding.h"

/* Writes the report's "peak": that of the device which ran out, or else the fullest GPU, or else
 * the CPU. */
void wo_write_peak(wo_buffer *out, const wo_recorded *processes, size_t count,
                   const wo_findings *findings, bool succeeded);

#endif
