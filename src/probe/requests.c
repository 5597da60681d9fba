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
    wo_recording_encode(&wo_archive, self->out);
}

bool wo_request_recording(const wo_question *question, wo_buffer *out) {
    return wo_session_work(encode, &(request){question, out});
}
