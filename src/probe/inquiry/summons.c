#include "probe/inquiry/inquiry.h"

#include "probe/inquiry/summons.h"

#include "base/buffer.h"
#include "probe/record/archive.h"
#include "probe/record/file.h"

enum { LONGEST_REQUEST = 64 };

static long next_look_us;
static uint64_t answered;

bool wo_answer_summons(void) {
    long now = wo_now_us();
    if (now < next_look_us || wo_archive_process()->worker) return false;
    next_look_us = now + WO_SUMMONS_US / 2;
    wo_buffer path = {0}, request = {0};
    wo_buffer_print(&path, "%s/now", wo_file_folder());
    bool asked = wo_buffer_load(&request, path.at, LONGEST_REQUEST) && request.len;
    uint64_t token = asked ? wo_hash_bytes(0, request.at, request.len) : answered;
    wo_buffer_free(&path);
    wo_buffer_free(&request);
    if (token == answered) return false;
    answered = token;
    wo_inquire(NULL, WO_FOR_INVENTORY);
    return true;
}
