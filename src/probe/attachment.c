#include "probe/attachment.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/file.h>

#include "probe/blame/heap_snapshots.h"
#include "probe/compat/torch/objects.h"
#include "probe/existing_tensors.h"
#include "probe/output/file.h"
#include "probe/output/recording_state.h"

enum { NAP_US = 20000, NAPS_FOR_MAIN_THREAD = 15, NAPS_PER_LOOK = 5, LOOKS_PER_LOCK_TEST = 10 };

static char lock_path[PATH_MAX];
static const wo_options *wanted;

/* Each returns false if it has to be tried again. */
static bool (*errand)(void);
static bool call_is_pending, trying; /* an errand may give up the GIL */

static void nap(int count) { nanosleep(&(struct timespec){0, 1000L * NAP_US * count}, NULL); }

static void nap_without_gil(void) {
    PyThreadState *state = PyEval_SaveThread();
    nap(1);
    PyEval_RestoreThread(state);
}

static void try_errand(void) {
    if (!errand || trying) return;
    trying = true;
    if (errand()) errand = NULL;
    trying = false;
}

static int on_pending_call(void *Py_UNUSED(unused)) {
    call_is_pending = false;
    try_errand();
    return 0;
}

/* Best on the main thread, which is then between two operations and holds none of PyTorch's locks.
 * One that does not come is idle, or has left the work to other threads. */
static void run_errand(bool (*work)(void)) {
    errand = work;
    for (int naps = 0; errand; naps++) {
        if (!call_is_pending) call_is_pending = Py_AddPendingCall(on_pending_call, NULL) == 0;
        nap_without_gil();
        if (naps >= NAPS_FOR_MAIN_THREAD) try_errand();
    }
}

static void record_what_is_held(void *Py_UNUSED(unused)) {
    wo_add_existing_tensors();
    if (!wo_is_loader_worker()) wo_take_inventory(NULL);
    wo_file_write();
}

static bool begin(void) {
    wo_session_start(wanted);
    wo_session_work(record_what_is_held, NULL);
    return true;
}

/* A folder's lock is this machine's own on any file system. With no descriptor left, we ask again
 * later. */
static bool is_locked(const char *path) {
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) return errno == EMFILE || errno == ENFILE;
    bool locked = flock(folder, LOCK_EX | LOCK_NB) != 0;
    /* A fork may have copied the descriptor just now. */
    flock(folder, LOCK_UN);
    close(folder);
    return locked;
}

static void leave(void) {
    run_errand(wo_session_detach);
    *lock_path = 0;
}

const char *wo_attach(const wo_options *options, const char *locked_folder) {
    /* An earlier `whyoom attach` may have been killed a moment ago. */
    while (*lock_path && !is_locked(lock_path)) nap_without_gil();
    if (*lock_path) return "another `whyoom attach` is watching it";
    if (!is_locked(locked_folder)) return "nobody was waiting any more";
    if (wo_probe.on) return "it is already being recorded, by whyoom.watch() or a notebook's magic";
    snprintf(lock_path, sizeof lock_path, "%s", locked_folder);
    wanted = options;
    run_errand(begin);
    if (wo_probe.on) return NULL;
    leave();
    wo_text reason = wo_output.processes.len ? wo_output_process()->stop_reason : 0;
    return reason ? wo_string(&wo_output, reason) : "the probe could not start";
}

/* `whyoom attach` ends by removing the folder. The lock tells if it could not. */
void wo_stay_attached(void) {
    PyThreadState *state = PyEval_SaveThread();
    for (long looks = 1; access(lock_path, F_OK) == 0; looks++) {
        if (looks % LOOKS_PER_LOCK_TEST == 0 && !is_locked(lock_path)) break;
        nap(NAPS_PER_LOOK);
    }
    PyEval_RestoreThread(state);
    leave();
}

const char *wo_attached_by(void) { return *lock_path ? lock_path : NULL; }

static void *stay(void *Py_UNUSED(unused)) {
    PyGILState_STATE state = PyGILState_Ensure();
    wo_stay_attached();
    PyGILState_Release(state);
    return NULL;
}

void wo_attachment_after_fork(void) {
    static pid_t followed;
    if (!*lock_path || followed == getpid()) return;
    followed = getpid();
    errand = NULL;
    trying = false;
    if (!wo_probe.on) {
        wo_session_detach();
        *lock_path = 0;
        return;
    }
    sigset_t all, mask;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    pthread_t thread;
    if (pthread_create(&thread, NULL, stay, NULL) == 0) pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
}
