#include "injector/thread.h"

#include <cpuid.h>
#include <elf.h>
#include <errno.h>
#include <linux/futex.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"

typedef struct user_regs_struct registers;

enum { RED_ZONE = 128, SYSCALL_SIZE = 2, DIRECTION_FLAG = 1 << 10, SHADOW_STACK_NOTE = 0x204 };
/* What an interrupted system call has as its result while the thread is stopped. */
enum { RESTART_SYS = 512, RESTART_NO_HANDLER = 514, RESTART_BLOCK = 516 };
/* Newer than some headers. */
enum { IO_URING_ENTER = 426, EPOLL_PWAIT2 = 441 };
enum { AT_SYSTEM_CALL = SIGTRAP | 0x80, INTERRUPTED = SIGTRAP | PTRACE_EVENT_STOP << 8 };

const char WO_NOT_PERMITTED[] = "ptrace is not permitted";
static const char ENDED[] = "it has ended";
static const char STOPPED[] = "a signal has stopped it";

/* Leaves the stop on record, so that a signal is still delivered if we die now. -1 if it ended. */
static int next_stop(const wo_borrowed *self) {
    siginfo_t info = {0};
    waitid(P_PID, (id_t)self->id, &info, WSTOPPED | WEXITED | WNOWAIT | __WALL);
    return info.si_code == CLD_TRAPPED ? info.si_status : -1;
}

/* Signals that come first are passed on. */
static const char *await_interrupt(const wo_borrowed *self) {
    for (int stop = next_stop(self); stop != INTERRUPTED; stop = next_stop(self)) {
        if (stop < 0) return ENDED;
        if (stop >= NSIG) return STOPPED;
        ptrace(PTRACE_INTERRUPT, self->id, NULL, NULL);
        ptrace(PTRACE_CONT, self->id, NULL, (long)stop);
    }
    return NULL;
}

static long result_of(const registers *all) { return (long)all->orig_rax < 0 ? 0 : (long)all->rax; }

static bool is_restartable(long result) {
    return result <= -RESTART_SYS && result >= -RESTART_NO_HANDLER;
}

bool wo_was_waiting(const wo_borrowed *thread) {
    static const long waits[] = {
        SYS_read,           SYS_readv,           SYS_recvfrom,   SYS_recvmsg,
        SYS_write,          SYS_writev,          SYS_sendto,     SYS_sendmsg,
        SYS_accept,         SYS_accept4,         SYS_connect,    SYS_poll,
        SYS_ppoll,          SYS_select,          SYS_pselect6,   SYS_epoll_wait,
        SYS_epoll_pwait,    EPOLL_PWAIT2,        IO_URING_ENTER, SYS_pause,
        SYS_nanosleep,      SYS_clock_nanosleep, SYS_wait4,      SYS_waitid,
        SYS_rt_sigsuspend,  SYS_flock,           SYS_fcntl,      SYS_rt_sigtimedwait,
        SYS_restart_syscall};
    const registers *all = &thread->registers;
    long result = result_of(all), number = (long)all->orig_rax;
    if (result != -EINTR && result != -RESTART_BLOCK && !is_restartable(result)) return false;
    /* Semaphores, conditions and joins wait this way. Locks, such as malloc's, do not. */
    if (number == SYS_futex) return ((int)all->rsi & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET;
    for (size_t i = 0; i < WO_COUNT(waits); i++)
        if (number == waits[i]) return true;
    return false;
}

/* How the kernel labels the vector registers in a signal's frame: see its asm/sigcontext.h. */
enum { LABEL_OFFSET = 464, HEADER_OFFSET = 512, LEAST_VECTOR_SIZE = 576, MATRIX_TILES = 18 };

static size_t size_with(uint64_t features) {
    unsigned size, offset, unused, end = LEAST_VECTOR_SIZE;
    for (int feature = 2; feature < 64; feature++)
        if (features >> feature & 1 &&
            __get_cpuid_count(0xD, feature, &size, &offset, &unused, &unused))
            end = WO_MAX(end, offset + size);
    return end;
}

/* A thread has room for the tiles only once it has used them. Kernels look for the closing mark
 * where the label says, or at the end of that room. Returns the size, with the mark. */
static size_t label_vectors(unsigned char *vectors, size_t size) {
    uint64_t features, in_use;
    memcpy(&features, vectors + LABEL_OFFSET, sizeof features);
    memcpy(&in_use, vectors + HEADER_OFFSET, sizeof in_use);
    features = (features & ~((uint64_t)1 << MATRIX_TILES)) | in_use;
    const uint32_t mark = FP_XSTATE_MAGIC2, used = (uint32_t)WO_MIN(size_with(features), size);
    struct _fpx_sw_bytes label = {FP_XSTATE_MAGIC1, used + sizeof mark, features, used, {0}};
    memcpy(vectors + LABEL_OFFSET, &label, sizeof label);
    memcpy(vectors + used, &mark, sizeof mark);
    memcpy(vectors + size, &mark, sizeof mark);
    return size + sizeof mark;
}

/* A system call is made again, or fails as it would after a signal's handler. */
static mcontext_t context_of(registers all) {
    if (result_of(&all) == -RESTART_BLOCK) all.rax = (uint64_t)-EINTR;
    if (is_restartable(result_of(&all))) {
        all.rax = all.orig_rax;
        all.rip -= SYSCALL_SIZE;
    }
    const uint64_t values[NGREG] = {[REG_R8] = all.r8,
                                    [REG_R9] = all.r9,
                                    [REG_R10] = all.r10,
                                    [REG_R11] = all.r11,
                                    [REG_R12] = all.r12,
                                    [REG_R13] = all.r13,
                                    [REG_R14] = all.r14,
                                    [REG_R15] = all.r15,
                                    [REG_RDI] = all.rdi,
                                    [REG_RSI] = all.rsi,
                                    [REG_RBP] = all.rbp,
                                    [REG_RBX] = all.rbx,
                                    [REG_RDX] = all.rdx,
                                    [REG_RAX] = all.rax,
                                    [REG_RCX] = all.rcx,
                                    [REG_RSP] = all.rsp,
                                    [REG_RIP] = all.rip,
                                    [REG_EFL] = all.eflags,
                                    [REG_CSGSFS] = all.cs | all.ss << 48};
    mcontext_t context = {0};
    memcpy(context.gregs, values, sizeof values);
    return context;
}

static bool store(const wo_borrowed *self, uint64_t address, const void *bytes, size_t size) {
    return pwrite(self->memory, bytes, size, (off_t)address) == (ssize_t)size;
}

static bool write_frame(wo_borrowed *self, uint64_t leave_handler) {
    enum { HAS_VECTORS = 1, HAS_STACK_SEGMENT = 2 };
    static unsigned char vectors[WO_VECTOR_STATE_ROOM + sizeof(uint32_t)];
    size_t size =
        label_vectors(memcpy(vectors, self->vectors, self->vector_size), self->vector_size);
    uint64_t vectors_at = (self->registers.rsp - RED_ZONE - size) & ~(uint64_t)63;
    struct {
        uint64_t return_address;
        ucontext_t context;
    } frame = {
        leave_handler,
        {.uc_flags = HAS_VECTORS | HAS_STACK_SEGMENT, .uc_mcontext = context_of(self->registers)}};
    frame.context.uc_mcontext.fpregs = (fpregset_t)(uintptr_t)vectors_at;
    memcpy(&frame.context.uc_sigmask, &self->signal_mask, sizeof self->signal_mask);
    self->frame = ((vectors_at - sizeof frame) & ~(uint64_t)15) - sizeof frame.return_address;
    return store(self, vectors_at, vectors, size) && store(self, self->frame, &frame, sizeof frame);
}

static bool read_state(wo_borrowed *self) {
    struct iovec vectors = {self->vectors, sizeof self->vectors};
    bool read = !ptrace(PTRACE_GETREGS, self->id, NULL, &self->registers) &&
                !ptrace(PTRACE_GETREGSET, self->id, (long)NT_X86_XSTATE, &vectors) &&
                !ptrace(PTRACE_GETSIGMASK, self->id, sizeof self->signal_mask, &self->signal_mask);
    self->vector_size = vectors.iov_len;
    return read;
}

static bool has_shadow_stack(const wo_borrowed *self) {
    uint64_t top;
    return !ptrace(PTRACE_GETREGSET, self->id, (long)SHADOW_STACK_NOTE,
                   &(struct iovec){&top, sizeof top});
}

const char *wo_borrow(wo_borrowed *thread, pid_t id, const wo_libraries *libraries) {
    static const unsigned char call_and_return[] = {0x0F, 0x05, 0xC3};
    static const unsigned char sigreturn[] = {0x48, 0xC7, 0xC0, SYS_rt_sigreturn, 0, 0,
                                              0,    0x0F, 0x05};
    thread->id = id;
    thread->memory = libraries->memory;
    thread->system_call = wo_find_instructions(libraries, call_and_return, sizeof call_and_return);
    uint64_t leave_handler = wo_find_instructions(libraries, sigreturn, sizeof sigreturn);
    if (!thread->system_call || !leave_handler) return "its C library is not glibc";
    if (ptrace(PTRACE_SEIZE, id, NULL, (long)PTRACE_O_TRACESYSGOOD))
        return errno == ESRCH ? ENDED : WO_NOT_PERMITTED;
    ptrace(PTRACE_INTERRUPT, id, NULL, NULL);
    const char *failure = await_interrupt(thread);
    if (failure) return failure;
    if (has_shadow_stack(thread)) return "it runs with a shadow stack";
    if (!read_state(thread)) return "its registers cannot be read";
    return write_frame(thread, leave_handler) ? NULL : "its stack cannot be written";
}

/* Runs from `all` until the system call that ends at `end` has returned. Signals have to wait. */
static const char *run(const wo_borrowed *self, registers *all, uint64_t end) {
    const uint64_t every_signal = UINT64_MAX;
    all->rsp = self->frame;
    all->orig_rax = UINT64_MAX;
    all->eflags &= ~(uint64_t)DIRECTION_FLAG;
    if (ptrace(PTRACE_SETREGS, self->id, NULL, all)) return ENDED;
    ptrace(PTRACE_SETSIGMASK, self->id, sizeof every_signal, &every_signal);
    for (int stops_there = 0; stops_there < 2; stops_there += all->rip == end) {
        ptrace(PTRACE_SYSCALL, self->id, NULL, NULL);
        int stop = next_stop(self);
        if (stop != AT_SYSTEM_CALL) return stop < 0 ? ENDED : STOPPED;
        ptrace(PTRACE_GETREGS, self->id, NULL, all);
    }
    return NULL;
}

const char *wo_map_code(wo_borrowed *thread, size_t size, uint64_t *address) {
    registers all = thread->registers;
    all.rip = thread->system_call;
    all.rax = SYS_mmap;
    all.rdi = all.r9 = 0;
    all.rsi = size;
    all.rdx = PROT_READ | PROT_EXEC;
    all.r10 = MAP_PRIVATE | MAP_ANONYMOUS;
    all.r8 = UINT64_MAX;
    const char *failure = run(thread, &all, thread->system_call + SYSCALL_SIZE);
    *address = all.rax;
    return failure || (long)all.rax > 0 ? failure : "it may not map memory for code";
}

const char *wo_call(wo_borrowed *thread, uint64_t function, uint64_t argument, uint64_t end) {
    registers all = thread->registers;
    all.rip = function;
    all.rdi = argument;
    return run(thread, &all, end);
}

/* The frame would do, but only the kernel can resume a timed wait, or tell whether a signal that
 * came meanwhile interrupts one. It does so from the kind of stop that we began with. */
const char *wo_give_back(wo_borrowed *thread) {
    pid_t id = thread->id;
    ptrace(PTRACE_INTERRUPT, id, NULL, NULL);
    ptrace(PTRACE_CONT, id, NULL, NULL);
    const char *failure = await_interrupt(thread);
    if (failure) return failure;
    if (!ptrace(PTRACE_SETREGSET, id, (long)NT_X86_XSTATE,
                &(struct iovec){thread->vectors, thread->vector_size}) &&
        !ptrace(PTRACE_SETSIGMASK, id, sizeof thread->signal_mask, &thread->signal_mask))
        ptrace(PTRACE_SETREGS, id, NULL, &thread->registers);
    ptrace(PTRACE_DETACH, id, NULL, NULL);
    return NULL;
}
