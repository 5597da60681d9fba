#include "probe/tracking/codes.h"
#include "probe/tracking/state.h"

#include "probe/output/file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "analysis/thresholds.h"
#include "probe/compat/cpython/names.h"
#include "probe/compat/torch/code.h"
#include "probe/compat/torch/objects.h"
#include "probe/output/gaps.h"
#include "probe/output/recording_state.h"
#include "probe/output/refresh.h"
#include "probe/output/sources.h"

enum { SHORTEST_WAIT_US = 250000, USUAL_WAIT_US = 2000000, WAIT_PER_COST = 300 };

static char run_folder[WO_PATH_SIZE];
static bool is_helper;
static long next_write_us;

void wo_file_begin_again(void) {
    char host[WO_NAME_SIZE] = "", version[WO_NAME_SIZE];
    gethostname(host, sizeof host - 1);
    wo_output_begin();
    wo_sources_clear();
    wo_gaps_begin();
    wo_process_row *process = wo_output_process();
    process->host = wo_intern(&wo_output, host);
    snprintf(version, sizeof version, "%.*s", (int)strcspn(Py_GetVersion(), " "), Py_GetVersion());
    process->python = wo_intern(&wo_output, version);
    next_write_us = 0;
}

void wo_file_begin(const char *folder, bool helper) {
    snprintf(run_folder, sizeof run_folder, "%s", folder);
    is_helper = helper;
    wo_file_begin_again();
}

const char *wo_file_folder(void) { return run_folder; }

/* torchrun and its kin say so in the environment, and torch.multiprocessing.spawn passes it as
 * the second argument of a function at the bottom of the stack. */
static int64_t find_rank(void) {
    const char *variable = getenv("RANK");
    if (variable && *variable) return (int32_t)strtol(variable, NULL, 10);
    wo_stack stack;
    wo_stack_read(&stack, PyThreadState_Get());
    for (const wo_call *call = stack.calls; call < stack.calls + stack.depth; call++) {
        const wo_code *code = wo_code_at(wo_code_id(call->code));
        int local = wo_rank_variable(code->file, code->function);
        PyObject *index = local < 0 ? NULL : wo_frame_local(call->frame, local);
        if (index && PyLong_Check(index)) return (int32_t)PyLong_AsUnsignedLongMask(index);
    }
    return -1;
}

void wo_file_note_worker(void) {
    if (wo_is_loader_worker()) wo_output_process()->worker = true;
}

/* A long job starts workers without end, and nearly all have nothing to report. */
static bool is_worth_writing(const wo_process_row *process) {
    if (wo_output.ooms.len || process->snapshot_failure || process->stop_reason) return true;
    WO_EACH (snapshot, wo_output.snapshots)
        if (snapshot->reason == WO_FOR_INVENTORY) return true;
    if (!process->worker && (!(is_helper || process->forked) || WO_LOAD(wo_probe.work)))
        return true;
    WO_EACH (resident, wo_output.residents)
        if ((double)resident->idle >= WO_IDLE_BYTES) return true;
    WO_EACH (holder, wo_output.holders) {
        const int64_t *gain = holder->gain;
        bool copies = (double)holder->sum[WO_SUM_HOST_BYTES] >= WO_COPIED_SOURCE &&
                      gain[WO_SUM_COPIED_BYTES] > 0;
        bool keeps = holder->root != WO_ROOT_NONE ||
                     (double)gain[WO_SUM_HOST_BYTES] >= WO_HELPER_NATIVE_GAIN;
        int64_t bytes = gain[WO_SUM_TENSOR_BYTES] + gain[WO_SUM_HOST_BYTES] +
                        WO_DESCRIPTOR_WEIGHT * gain[WO_SUM_DESCRIPTORS];
        if (copies || (keeps && bytes >= WO_HOST_QUANTUM)) return true;
    }
    return false;
}

static int create(const char *path) {
    return open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
}

static bool replace_file(const wo_buffer *bytes) {
    const wo_process_row *process = wo_output_process();
    char path[PATH_MAX - 8], draft[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s-%ld-%ld.whyoom", run_folder,
             wo_string(&wo_output, process->host), (long)process->pid, (long)process->started_ms);
    snprintf(draft, sizeof draft, "%s.part", path);
    int file = create(draft);
    /* Every write is whole, so nothing is lost if somebody has cleared the folder away. */
    if (file < 0 && errno == ENOENT) {
        mkdir(run_folder, 0777);
        file = create(draft);
    }
    if (file < 0) return false;
    int error = wo_buffer_write(bytes, file) ? 0 : errno;
    if (close(file) != 0 && !error) error = errno;
    if (!error && rename(draft, path) != 0) error = errno;
    if (error) unlink(draft);
    errno = error;
    return !error;
}

bool wo_file_write(void) {
    long start = wo_now_us();
    char version[WO_NAME_SIZE];
    wo_process_row *process = wo_output_process();
    wo_file_note_worker();
    next_write_us = start + SHORTEST_WAIT_US;
    if (!is_worth_writing(process)) return true;
    if (process->rank < 0) process->rank = find_rank();
    process->torch = wo_intern(&wo_output, wo_utf8(wo_torch_version(), version, sizeof version));
    wo_refresh_output();
    wo_buffer bytes = {0};
    wo_recording_encode(&wo_output, &bytes);
    /* A program that has used up its descriptors may yet free some: the next write can succeed. */
    bool written = replace_file(&bytes) || errno == EMFILE;
    int error = errno;
    wo_buffer_free(&bytes);
    long wait = WO_MIN(WO_MAX(wo_elapsed_us() / 4, SHORTEST_WAIT_US), USUAL_WAIT_US);
    next_write_us = start + WO_MAX(wait, WAIT_PER_COST * (wo_now_us() - start));
    errno = error;
    return written;
}

bool wo_file_is_stale(void) { return wo_now_us() >= next_write_us; }
