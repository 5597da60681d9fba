/* The facts about whose code a finding lies in, and about what its line was seen to handle. */
#ifndef WO_ENGINE_JSON_OWNERS_H
#define WO_ENGINE_JSON_OWNERS_H

#include "base/json.h"
#include "engine/finding.h"

/* The keys `library` and `own_paths`. */
void wo_write_owners(wo_buffer *out, const wo_finding *finding);
/* A holder's keys `type`, `changed_at` and `operands`. */
void wo_write_types(wo_buffer *out, const wo_recorded *process, const wo_holder_row *holder);

#endif
