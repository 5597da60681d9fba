/* whyoom-inject PID STATEMENT: has a running Python run one statement, on a thread of its own. It
 * does not wait for that. If it fails, it prints why.
 *
 * This is a program of its own so that it can always give up by exiting, which lets the other
 * process go. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "injector/payload.h"
#include "injector/thread.h"

enum { FAILED = 1, NOT_PERMITTED = 3, PATIENCE_SECONDS = 20 };

static const char *inject(pid_t pid, const wo_libraries *libraries, const wo_payload *payload) {
    static wo_borrowed thread;
    uint64_t address;
    const char *failure = wo_borrow(&thread, pid, libraries);
    if (!failure) failure = wo_map_code(&thread, payload->bytes.len, &address);
    if (failure) return failure;
    if (pwrite(libraries->memory, payload->bytes.at, payload->bytes.len, (off_t)address) !=
        (ssize_t)payload->bytes.len)
        return "this kernel does not let its code be written";
    /* A thread that sleeps makes no pending call until it wakes, which may be never. */
    uint64_t way = wo_was_waiting(&thread) ? payload->start_now : payload->start_later;
    failure = wo_call(&thread, address, address + way, address + payload->end);
    return failure ? failure : wo_give_back(&thread);
}

int main(int count, char **words) {
    if (count != 3) {
        puts("usage: whyoom-inject PID STATEMENT");
        return FAILED;
    }
    alarm(PATIENCE_SECONDS);
    pid_t pid = (pid_t)strtol(words[1], NULL, 10);
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/mem", pid);
    int memory = open(path, O_RDWR | O_CLOEXEC);
    if (memory < 0) {
        bool refused = errno == EACCES || errno == EPERM;
        puts(refused ? WO_NOT_PERMITTED : "it has ended");
        return refused ? NOT_PERMITTED : FAILED;
    }
    wo_libraries libraries = wo_libraries_of(pid, memory);
    wo_payload payload;
    const char *missing = wo_payload_build(&payload, &libraries, words[2]);
    const char *failure = missing ? NULL : inject(pid, &libraries, &payload);
    wo_buffer_free(&payload.bytes);
    if (missing) printf("the function %s was not found in it\n", missing);
    if (failure) puts(failure);
    return failure == WO_NOT_PERMITTED ? NOT_PERMITTED : missing || failure ? FAILED : 0;
}
