/* The facts about whose code a finding lies in, and about what its line was seen to handle. */
#ifndef WO_ENGINE_JSON_OWNERS_H
#define WO_ENGINE_JSON_OWNERS_H

#include "base/json.h"
#include "engine/finding.h"

void wo_write_library(wo_buffer *out, const wo_finding *finding);
void wo_write_own_paths(wo_buffer *out, const wo_recorded *processes, size_t count);
/* A holder's keys `type`, `changed_at` and `operands`. */
void wo_write_types(wo_buffer *out, const wo_recorded *process, const wo_holder_row *holder);

#endif
