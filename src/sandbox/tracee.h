/* A thread that is stopped in a system call: its arguments, its memory, and what is to become of
 * the call. All that depends on the processor is here. */
#ifndef WO_TRACEE_H
#define WO_TRACEE_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/user.h>
#include <time.h>

enum { WO_ARGUMENTS = 6, WO_SKIP = -1 };

typedef struct {
    pid_t thread;
    long number;                          /* WO_SKIP if the kernel is to do nothing */
    uint64_t arguments[1 + WO_ARGUMENTS]; /* counted from 1 */
    /* What the thread gets if the call is skipped, or if `overrides` and it succeeds. */
    long result;
    bool overrides;
    /* If not zero, where `time` is written after the call has succeeded. */
    uint64_t time_address;
    struct timespec time;

    uint64_t stack;
    bool lacks_stack;
    struct user_regs_struct entry;
} wo_call;

bool wo_call_begin(wo_call *call, pid_t thread);
/* Puts any changes into effect. If true, wo_call_end() is due when the call returns. */
bool wo_call_commit(wo_call *call);
void wo_call_end(const wo_call *call);

void wo_call_answer(wo_call *call, long result);
/* Puts bytes on the thread's stack for the length of the call, and returns their address. */
uint64_t wo_call_push(wo_call *call, const void *bytes, size_t size);

/* These return 0 or -errno. */
int wo_call_read(const wo_call *call, uint64_t address, void *bytes, size_t size);
int wo_call_read_path(const wo_call *call, uint64_t address, char *path);
int wo_call_write(const wo_call *call, uint64_t address, const void *bytes, size_t size);

#endif
