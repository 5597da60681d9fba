/* Borrows another process's thread for a few calls, on x86-64.
 *
 * Before anything is changed, the thread's whole state is put on its stack as a signal's frame, and
 * each call returns to the C library's code for leaving a signal handler. So if this process dies
 * at any point, the kernel lets the thread go, and it finds its own way back. */
#ifndef WO_INJECTOR_THREAD_H
#define WO_INJECTOR_THREAD_H

#include <stdbool.h>
#include <sys/user.h>

#include "injector/symbols.h"

enum { WO_VECTOR_STATE_ROOM = 1 << 15 };

typedef struct {
    pid_t id;
    int memory;
    uint64_t system_call; /* of `syscall; ret` */
    uint64_t frame;
    /* As it was stopped: */
    struct user_regs_struct registers;
    uint64_t signal_mask;
    size_t vector_size;
    _Alignas(64) unsigned char vectors[WO_VECTOR_STATE_ROOM];
} wo_borrowed;

/* Those that return a text give NULL, or why they failed. After a failure, just exit. */

/* The text if the kernel does not let us trace it. */
extern const char WO_NOT_PERMITTED[];

const char *wo_borrow(wo_borrowed *thread, pid_t id, const wo_libraries *libraries);
/* Whether it was asleep in a call in which the C library holds none of its own locks. */
bool wo_was_waiting(const wo_borrowed *thread);
/* Maps `size` bytes that the process can run but not write. */
const char *wo_map_code(wo_borrowed *thread, size_t size, uint64_t *address);
/* Calls `function(argument)`, which must end in `syscall; ret`, with that `ret` at `end`. */
const char *wo_call(wo_borrowed *thread, uint64_t function, uint64_t argument, uint64_t end);
/* It goes on as if it had never been stopped. */
const char *wo_give_back(wo_borrowed *thread);

#endif
