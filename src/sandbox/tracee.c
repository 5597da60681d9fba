#include "sandbox/tracee.h"

#include <elf.h>
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/alloc.h"

enum { RED_ZONE = 128, ALIGNMENT = 16, PAGE = 4096 };

typedef struct user_regs_struct registers;
typedef unsigned long long word;

#if defined(__x86_64__)
#define RESULT rax
#define NUMBER orig_rax
#define STACK rsp

static word *argument(registers *all, int index) {
    word *places[] = {&all->rdi, &all->rsi, &all->rdx, &all->r10, &all->r8, &all->r9};
    return places[index];
}

static void set_number(pid_t thread, registers *all, long number) {
    (void)thread;
    all->orig_rax = number;
}

static void repeat_call(registers *all) {
    all->rax = all->orig_rax;
    all->rip -= 2;
}
#elif defined(__aarch64__)
#define RESULT regs[0]
#define NUMBER regs[8]
#define STACK sp

static word *argument(registers *all, int index) { return &all->regs[index]; }

static void set_number(pid_t thread, registers *all, long number) {
    (void)all;
    int value = (int)number;
    ptrace(PTRACE_SETREGSET, thread, NT_ARM_SYSTEM_CALL, &(struct iovec){&value, sizeof value});
}

static void repeat_call(registers *all) { all->pc -= 4; }
#else
#error "whyoom runs on x86-64 and aarch64 only."
#endif

static bool get_registers(pid_t thread, registers *all) {
    return !ptrace(PTRACE_GETREGSET, thread, NT_PRSTATUS, &(struct iovec){all, sizeof *all});
}

static void set_registers(pid_t thread, registers *all) {
    ptrace(PTRACE_SETREGSET, thread, NT_PRSTATUS, &(struct iovec){all, sizeof *all});
}

bool wo_call_begin(wo_call *call, pid_t thread) {
    *call = (wo_call){.thread = thread};
    if (!get_registers(thread, &call->entry)) return false;
    call->number = (int)call->entry.NUMBER;
    call->stack = call->entry.STACK - RED_ZONE;
    for (int i = 0; i < WO_ARGUMENTS; i++) call->arguments[1 + i] = *argument(&call->entry, i);
    return true;
}

bool wo_call_commit(wo_call *call) {
    /* A stack grows only when its own thread writes there. The call is then made again. */
    if (call->lacks_stack) {
        call->number = SYS_clock_gettime;
        call->arguments[1] = CLOCK_MONOTONIC;
        call->arguments[2] = call->stack;
    }
    registers now = call->entry;
    for (int i = 0; i < WO_ARGUMENTS; i++) *argument(&now, i) = call->arguments[1 + i];
    bool same = call->number == (int)now.NUMBER && !memcmp(&now, &call->entry, sizeof now);
    if (same) return call->time_address;
    if (call->number == WO_SKIP) now.RESULT = call->result;
    set_number(call->thread, &now, call->number);
    set_registers(call->thread, &now);
    return call->number != WO_SKIP;
}

/* A system call leaves its arguments' registers as they were, and compilers count on it. */
void wo_call_end(const wo_call *call) {
    registers now;
    if (!get_registers(call->thread, &now)) return;
    long result = (long)now.RESULT;
    now = call->entry;
    if (call->lacks_stack && !result) {
        repeat_call(&now);
    } else if (call->lacks_stack) {
        now.RESULT = -ENOMEM;
    } else {
        now.RESULT = call->overrides && result >= 0 ? call->result : result;
        if (call->time_address && !result)
            wo_call_write(call, call->time_address, &call->time, sizeof call->time);
    }
    set_registers(call->thread, &now);
}

void wo_call_answer(wo_call *call, long result) {
    call->number = WO_SKIP;
    call->result = result;
    call->lacks_stack = false;
}

uint64_t wo_call_push(wo_call *call, const void *bytes, size_t size) {
    call->stack = (call->stack - size) / ALIGNMENT * ALIGNMENT;
    if (wo_call_write(call, call->stack, bytes, size) != 0) call->lacks_stack = true;
    return call->stack;
}

static int moved_all(ssize_t moved, size_t size) {
    if (moved < 0) return -errno;
    return (size_t)moved == size ? 0 : -EFAULT;
}

int wo_call_read(const wo_call *call, uint64_t address, void *bytes, size_t size) {
    struct iovec here = {bytes, size}, there = {(void *)address, size};
    return moved_all(process_vm_readv(call->thread, &here, 1, &there, 1, 0), size);
}

int wo_call_write(const wo_call *call, uint64_t address, const void *bytes, size_t size) {
    struct iovec here = {(void *)bytes, size}, there = {(void *)address, size};
    return moved_all(process_vm_writev(call->thread, &here, 1, &there, 1, 0), size);
}

int wo_call_read_path(const wo_call *call, uint64_t address, char *path) {
    for (size_t done = 0, size; done < PATH_MAX; done += size) {
        size = WO_MIN(PAGE - (address + done) % PAGE, PATH_MAX - done);
        int error = wo_call_read(call, address + done, path + done, size);
        if (error || memchr(path + done, 0, size)) return error;
    }
    return -ENAMETOOLONG;
}
