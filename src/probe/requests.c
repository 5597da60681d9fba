#include "probe/requests.h"

#include "probe/inquiry/adoption.h"
#include "probe/inquiry/inquiry.h"
#include "probe/record/archive.h"
#include "probe/record/snapshot.h"
#include "probe/session.h"

typedef struct {
    const wo_question *question;
    wo_buffer *out;
} request;

static void adopt(void *Py_UNUSED(unused)) { wo_adopt_tensors(); }

void wo_request_adoption(void) { wo_session_work(adopt, NULL); }

static void encode(void *argument) {
    const request *self = argument;
    if (self->question) wo_inquire_about(self->question);
    wo_snapshot();
    /* The caller's copy is whole, unlike a file that says the process is running. */
    wo_archive_process()->state = WO_EXITED;
    wo_recording_encode(&wo_archive, self->out);
    wo_archive_process()->state = WO_RUNNING;
}

bool wo_request_recording(const wo_question *question, wo_buffer *out) {
    return wo_session_work(encode, &(request){question, out});
}
