/* Runs a survey in a forked child that the program never sees, and waits for it. */
#ifndef WO_CHILD_H
#define WO_CHILD_H

#include "probe/census/request.h"

/* Needs the GIL, and keeps it. The child adds to its copy of `recording`. Returns NULL with
 * `answer` filled, or else why it failed; the caller frees the answer in either case. */
const char *wo_survey_in_child(const wo_request *request, const wo_recording *recording,
                               wo_answer *answer);

#endif
