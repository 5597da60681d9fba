/* Records what the program was doing when it ran out of memory, and what was there. Needs the GIL
 * and wo_guarded(), and the frames as they were. */
#ifndef WO_PROBE_POSTMORTEM_FAILURE_H
#define WO_PROBE_POSTMORTEM_FAILURE_H

#include "recording/schema.h"

void wo_record_failure(const wo_oom_row *error);

#endif
