/* Any text, through the search for out-of-memory messages and its report. The answer must be the
 * same when the text arrives in two pieces. */
#include <stdlib.h>
#include <string.h>

#include "allocator/message_report.h"

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size) {
    static wo_oom_search search;
    size_t cut = size ? (size_t)input[0] * size / 256 : 0;
    wo_oom_begin(&search);
    wo_oom_feed(&search, input, cut);
    wo_oom_feed(&search, input + cut, size - cut);
    wo_oom_found pieces = wo_oom_finish(&search), whole = wo_oom_find(input, size);

    wo_buffer first = {0}, second = {0};
    wo_oom_report(&whole, &first);
    wo_oom_report(&pieces, &second);
    if (strcmp(first.at, second.at) != 0) abort();
    wo_buffer_free(&first);
    wo_buffer_free(&second);
    return 0;
}
