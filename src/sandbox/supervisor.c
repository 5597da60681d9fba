#include "sandbox/supervisor.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/map.h"
#include "sandbox/copies.h"
#include "sandbox/rules.h"

#define JOIN_SIGNAL SIGRTMIN

enum {
    OPTIONS = PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC |
        PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE | PTRACE_O_EXITKILL,
    CALL_RETURNED = SIGTRAP | 0x80,
    EVENTS_BETWEEN_LOOKS = 256,
};

static pid_t job;
static wo_map calls; /* from each live thread to its wo_call */

static wo_call *call_of(pid_t thread) {
    uint64_t *call = wo_map_slot(&calls, thread);
    if (!*call) *call = (uintptr_t)WO_NEW(wo_call, 1);
    return (wo_call *)(uintptr_t)*call;
}

static void forget(pid_t thread) {
    uint64_t *call = wo_map_slot(&calls, thread);
    free((void *)(uintptr_t)*call);
    *call = 0;
}

/* All are halted first, so that none reports the death of its peers. Only a thread that we trace
 * can be halted, so no number that has passed to another process is signalled. */
static void end_job(void) {
    for (size_t i = 0; i < calls.cap; i++) {
        wo_entry *known = &calls.entries[i];
        free((void *)(uintptr_t)known->value);
        if (known->value && ptrace(PTRACE_INTERRUPT, (pid_t)known->key, 0, 0)) known->value = 0;
    }
    for (size_t i = 0; i < calls.cap; i++)
        if (calls.entries[i].value) kill((pid_t)calls.entries[i].key, SIGKILL);
    wo_map_free(&calls);
    int status;
    for (pid_t thread; (thread = waitpid(-1, &status, __WALL)) > 0;)
        if (WIFSTOPPED(status)) kill(thread, SIGKILL);
    job = 0;
}

static void resume(pid_t thread, int status) {
    wo_call *call = call_of(thread);
    int event = status >> 16, number = WSTOPSIG(status);
    enum __ptrace_request how = PTRACE_CONT;
    long delivered = 0;
    if (event == PTRACE_EVENT_SECCOMP) {
        if (!wo_call_begin(call, thread)) return;
        wo_apply_rule(call);
        if (wo_call_commit(call)) how = PTRACE_SYSCALL;
    } else if (event == PTRACE_EVENT_STOP) {
        if (number != SIGTRAP) how = PTRACE_LISTEN;
    } else if (number == CALL_RETURNED) {
        wo_call_end(call);
    } else if (!event) {
        delivered = number;
    }
    ptrace(how, thread, 0, delivered);
}

/* True if there may be more. */
static bool serve_threads(void) {
    for (int served = 0; served < EVENTS_BETWEEN_LOOKS; served++) {
        int status;
        pid_t thread = waitpid(-1, &status, __WALL | WNOHANG);
        if (thread <= 0) return false;
        if (WIFSTOPPED(status))
            resume(thread, status);
        else if (thread == job)
            end_job();
        else
            forget(thread);
    }
    return true;
}

static void admit(pid_t process) {
    int error = job ? EBUSY : 0;
    if (!error && ptrace(PTRACE_SEIZE, process, 0, (long)OPTIONS) != 0) error = errno;
    if (!error) call_of(job = process);
    sigqueue(process, JOIN_SIGNAL, (union sigval){.sival_int = error});
}

static bool serve_signal(int signals) {
    struct signalfd_siginfo got;
    if (read(signals, &got, sizeof got) != sizeof got) return false;
    if ((int)got.ssi_signo == JOIN_SIGNAL) admit((pid_t)got.ssi_pid);
    return (int)got.ssi_signo == JOIN_SIGNAL || got.ssi_signo == SIGCHLD;
}

static bool serve_request(void) {
    char request;
    if (read(STDIN_FILENO, &request, 1) != 1) return false;
    end_job();
    wo_overlay_print(stdout);
    putchar(0);
    wo_print_uncopied(stdout);
    putchar(0);
    return !fflush(stdout);
}

void wo_supervise(void) {
    const int awaited[] = {SIGCHLD, JOIN_SIGNAL, SIGTERM, SIGINT, SIGHUP, SIGPIPE};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < WO_COUNT(awaited); i++) sigaddset(&set, awaited[i]);
    sigprocmask(SIG_BLOCK, &set, NULL);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGXFSZ, SIG_IGN);
    struct pollfd watched[] = {{signalfd(-1, &set, 0), POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};
    bool going = watched[0].fd >= 0 && write(STDOUT_FILENO, "", 1) == 1;
    while (going) {
        if (poll(watched, WO_COUNT(watched), serve_threads() ? 0 : -1) <= 0) continue;
        if (watched[0].revents) going = serve_signal(watched[0].fd);
        if (watched[1].revents && going) going = serve_request();
    }
    end_job();
}

bool wo_join_supervisor(pid_t supervisor) {
    /* Where Yama is on, only an ancestor may trace a process that has not named its tracer. */
    prctl(PR_SET_PTRACER, supervisor, 0, 0, 0);
    sigset_t answer, before;
    sigemptyset(&answer);
    sigaddset(&answer, JOIN_SIGNAL);
    sigprocmask(SIG_BLOCK, &answer, &before);
    if (kill(supervisor, JOIN_SIGNAL) != 0) return false;
    siginfo_t got;
    /* A supervisor that has died, and is not yet reaped, still takes signals, but has no files. */
    char executable[PATH_MAX];
    snprintf(executable, sizeof executable, "/proc/%d/exe", supervisor);
    while (sigtimedwait(&answer, &got, &(struct timespec){.tv_sec = 1}) < 0)
        if (access(executable, F_OK) != 0) return false;
    sigprocmask(SIG_SETMASK, &before, NULL);
    errno = got.si_value.sival_int;
    return !errno;
}
