/* What goes with a process's timeline: each finding's part of it, and when things happened. */
#ifndef WO_ENGINE_JSON_HISTORY_H
#define WO_ENGINE_JSON_HISTORY_H

#include "base/json.h"
#include "engine/finding.h"

/* The key "history": what the finding's holders had at each moment of its process's timeline.
 * Empty if no heap snapshot measured them. */
void wo_write_history(wo_buffer *out, const wo_finding *finding);
/* The key "events". */
void wo_write_events(wo_buffer *out, const wo_recorded *process);

#endif
