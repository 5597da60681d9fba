/* Any bytes, as a recording with a good checksum, through the reader and the engine. */
#include "engine/report.h"

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size) {
    uint64_t checksum;
    if (size <= sizeof checksum) return 0;
    size_t body = size - sizeof checksum;
    checksum = wo_hash_bytes(0, input, body);
    uint8_t *bytes = memcpy(WO_NEW(uint8_t, size), input, body);
    memcpy(bytes + body, &checksum, sizeof checksum);

    /* The bytes that the checksum replaced say how the job ended, and whether it had two ranks. */
    uint8_t choice = input[body];
    wo_ending ending = {choice & 1, choice & 2, (int8_t)input[body + 1], choice & 4};
    size_t count = choice & 8 ? 2 : 1;
    wo_recorded processes[2] = {0};
    wo_buffer json = {0};
    bool opened = true;
    for (size_t i = 0; i < count; i++) opened &= !wo_recorded_open(&processes[i], bytes, size);
    if (opened) wo_write_report(&json, processes, count, ending);
    for (size_t i = 0; i < count; i++) wo_recorded_free(&processes[i]);
    wo_buffer_free(&json);
    free(bytes);
    return 0;
}
