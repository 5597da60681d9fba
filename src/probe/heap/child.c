#include "probe/heap/child.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "probe/heap/interrupts.h"
#include "probe/heap/walk.h"
#include "probe/tracking/forks.h"

/* A child that uses no processor for this long waits for a lock whose owner was not copied. */
enum { STALL_MS = 2000, POLL_MS = 50, DEADLINE_MS = 180000, NO_MEMORY_STATUS = 3 };

static const char STALLED[] = "it waited for a lock that another thread held";

typedef struct {
    size_t tallies, watchpoints, recording_bytes;
} header;

typedef struct {
    wo_child_work *work;
    const wo_request *request;
    wo_answer answer;
    int pipe;
} job;

static void walk_and_reply(void *argument) {
    job *self = argument;
    wo_answer *answer = &self->answer;
    self->work(self->request, answer);
    wo_buffer recording = {0}, reply = {0};
    wo_recording_encode(&answer->recording, &recording);
    header sizes = {answer->tallies.len, answer->watchpoints.len, recording.len};
    wo_buffer_add(&reply, &sizes, sizeof sizes);
    wo_buffer_add(&reply, answer->tallies.at, sizes.tallies * sizeof(wo_tally));
    wo_buffer_add(&reply, answer->watchpoints.at, sizes.watchpoints * sizeof(wo_watchpoint));
    wo_buffer_add(&reply, recording.at, recording.len);
    wo_buffer_write(&reply, self->pipe);
}

/* Whatever goes wrong in here must not show: no handler, message or core file. If memory runs
 * short, the kernel is to kill this process rather than the program. */
static void become_unseen(void) {
    const int faults[] = {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL};
    for (size_t i = 0; i < WO_COUNT(faults); i++) signal(faults[i], SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    wo_buffer_write(&(wo_buffer){.at = "1000", .len = 4}, score);
    prctl(PR_SET_DUMPABLE, 0);
    int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    dup2(nowhere, STDOUT_FILENO);
    dup2(nowhere, STDERR_FILENO);
}

/* So that no destructor can flush one of the program's files, or speak on one of its sockets. */
static void close_all_but(int kept) {
    DIR *folder = opendir("/proc/self/fd");
    if (!folder) _exit(EXIT_FAILURE);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        int number = (int)strtol(entry->d_name, NULL, 10);
        if (number > STDERR_FILENO && number != kept && number != dirfd(folder)) close(number);
    }
    closedir(folder);
}

/* fork() would run every library's at-fork handlers. With no exit signal the program gets no
 * SIGCHLD either, and its own wait() does not find the child. */
static pid_t start(job *self) {
    sigset_t all, mask;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    pid_t child = (pid_t)syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);
    if (child == 0) {
        wo_probe.in_snapshot = true;
        wo_probe.on = false;
        become_unseen();
        if (self->work != wo_walk_heap) close_all_but(self->pipe);
        wo_repair_tables();
        _exit(wo_guarded(walk_and_reply, self) ? 0 : NO_MEMORY_STATUS);
    }
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    return child;
}

static long processor_time(pid_t child) {
    clockid_t clock;
    struct timespec used = {0};
    if (clock_getcpuclockid(child, &clock) == 0) clock_gettime(clock, &used);
    return used.tv_sec * 1000000000 + used.tv_nsec;
}

typedef struct {
    pid_t child;
    int pipe;
    wo_buffer reply;
    const char *failure;
} waiting;

static size_t expected_size(const wo_buffer *reply) {
    if (reply->len < sizeof(header)) return SIZE_MAX;
    const header *sizes = (const header *)reply->at;
    return sizeof *sizes + sizes->tallies * sizeof(wo_tally) +
           sizes->watchpoints * sizeof(wo_watchpoint) + sizes->recording_bytes;
}

static void receive(void *argument) {
    waiting *self = argument;
    long deadline = wo_now_us() + DEADLINE_MS * 1000L, used = -1;
    long next_check = wo_now_us() + STALL_MS * 1000L;
    while (self->reply.len < expected_size(&self->reply) && !self->failure) {
        int ready = poll(&(struct pollfd){self->pipe, POLLIN, 0}, 1, POLL_MS);
        if (ready > 0) {
            char chunk[16384];
            ssize_t got = read(self->pipe, chunk, sizeof chunk);
            if (got == 0) self->failure = "its process crashed or ran out of memory";
            if (got > 0) wo_buffer_add(&self->reply, chunk, (size_t)got);
        } else if (wo_now_us() >= next_check) {
            next_check = wo_now_us() + STALL_MS * 1000L;
            long before = used;
            used = processor_time(self->child);
            if (used == before) self->failure = STALLED;
        }
        if (wo_now_us() > deadline) self->failure = "it took too long";
        if (wo_was_interrupted()) self->failure = "the program was interrupted";
    }
}

static const char *unpack(const wo_buffer *reply, wo_answer *answer) {
    const header *sizes = (const header *)reply->at;
    const wo_tally *tallies = (const wo_tally *)(sizes + 1);
    const wo_watchpoint *watchpoints = (const wo_watchpoint *)(tallies + sizes->tallies);
    answer->tallies =
        (wo_tallies){WO_NEW(wo_tally, sizes->tallies), sizes->tallies, sizes->tallies};
    memcpy(answer->tallies.at, tallies, sizes->tallies * sizeof *tallies);
    for (size_t i = 0; i < sizes->watchpoints; i++) WO_PUSH(answer->watchpoints, watchpoints[i]);
    return wo_recording_decode(&answer->recording, watchpoints + sizes->watchpoints,
                               sizes->recording_bytes);
}

static const char *walk_once(wo_child_work *work, const wo_request *request,
                             const wo_recording *recording, wo_answer *answer) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return "no file descriptor was left";
    waiting wait = {.pipe = ends[0]};
    wo_interrupts_listen();
    wait.child = start(&(job){work, request, {.recording = *recording}, ends[1]});
    close(ends[1]);
    if (wait.child < 0) {
        wait.failure = "the process could not fork";
    } else {
        if (!wo_guarded(receive, &wait)) wait.failure = "there was no memory left";
        kill(wait.child, SIGKILL);
        while (waitpid(wait.child, NULL, (int)__WCLONE) < 0 && errno == EINTR) {
        }
    }
    wo_interrupts_stop();
    close(ends[0]);
    if (!wait.failure) wait.failure = unpack(&wait.reply, answer);
    wo_buffer_free(&wait.reply);
    return wait.failure;
}

/* During a stall the other threads run on, out of their locks, until they need the GIL. */
const char *wo_walk_in_child(const wo_request *request, const wo_recording *recording,
                             wo_answer *answer) {
    const char *failure = walk_once(wo_walk_heap, request, recording, answer);
    return failure == STALLED ? walk_once(wo_walk_heap, request, recording, answer) : failure;
}

const char *wo_work_in_child(wo_child_work *work, const wo_request *request,
                             const wo_recording *recording, wo_answer *answer) {
    return walk_once(work, request, recording, answer);
}
