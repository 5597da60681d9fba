/* What a program may ask of a session that is on. Everything needs the GIL. */
#ifndef WO_PROBE_REQUESTS_H
#define WO_PROBE_REQUESTS_H

#include "probe/heap/question.h"

#include "base/buffer.h"

/* For a session that started late. */
void wo_request_existing_tensors(void);
/* Appends the recording as it stands, after an inventory if there is a question. False if no
 * session is on, or it failed. */
bool wo_request_recording(const wo_question *question, wo_buffer *out);

#endif
