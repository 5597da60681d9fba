/* A finding or a note, as JSON. It holds facts; the words are added in Python. */
#ifndef WO_ENGINE_JSON_FINDING_H
#define WO_ENGINE_JSON_FINDING_H

#include "base/buffer.h"
#include "engine/finding.h"

/* `processes` is the job's array, into which the finding's own point. */
void wo_write_finding(wo_buffer *out, const wo_finding *finding, const wo_recorded *processes);
void wo_write_holder(wo_buffer *out, const char *key, const wo_recorded *process,
                     const wo_holder_row *holder);
const char *wo_root_name(int64_t root);

#endif
