#include "probe/tracking/alloc_trace.h"

#include "probe/fit_run.h"

#include <fcntl.h>

#include "analysis/thresholds.h"
#include "probe/compat/cpython/collector.h"
#include "probe/compat/cpython/names.h"
#include "probe/compat/torch/objects.h"
#include "probe/output/file.h"
#include "probe/output/recording_state.h"
#include "probe/output/system.h"

enum { LAUNCHER_SECONDS = 90 };

static char run_folder[WO_PATH_SIZE];
static long capacity, wanted_steps;
static bool is_helper, announced, has_optimizer;

static long number_in(const char *variable) {
    const char *text = getenv(variable);
    return text ? strtol(text, NULL, 10) : 0;
}

void wo_fit_run_begin_again(void) {
    announced = has_optimizer = false;
    if (capacity) wo_alloc_trace_start();
}

void wo_fit_run_begin(const char *folder, bool helper) {
    snprintf(run_folder, sizeof run_folder, "%s", folder);
    is_helper = helper;
    capacity = number_in("WHYOOM_FIT_BYTES");
    wanted_steps = number_in("WHYOOM_FIT_STEPS");
    wo_fit_run_begin_again();
}

static void look_for_optimizer(PyObject *object, void *type) {
    has_optimizer |= wo_is(object, type);
}

/* Growth has shown its rate, and going on would pass the GPU's size or risk this machine's. */
static bool has_outgrown(const wo_progress *now) {
    bool cgroup_bound;
    long grown = now->high - now->first_high;
    return now->steps >= WO_FIT_RATE_STEPS &&
           (grown > capacity || grown > wo_free_memory(&cgroup_bound));
}

static bool is_enough(const wo_progress *now) {
    if (!now->trains && now->steps == (wanted_steps ? wanted_steps : WO_FIT_LEAST_FORWARDS))
        wo_gc_each(look_for_optimizer, wo_torch()->optimizer);
    bool awaits_backward = !now->trains && has_optimizer && now->steps < WO_FIT_MOST_FORWARDS;
    if (wanted_steps) return now->steps >= wanted_steps && !awaits_backward;
    bool rising = now->steps - now->rising_step <
                  WO_MAX(WO_FIT_RISING_STEPS, now->steps / WO_FIT_RISING_DIVISOR);
    if (rising && has_outgrown(now)) return true;
    if (!now->trains)
        return !awaits_backward &&
               now->steps >= (rising ? WO_FIT_RISING_FORWARDS : WO_FIT_LEAST_FORWARDS);
    if (now->updates < WO_FIT_LEAST_UPDATES) return now->steps >= WO_FIT_MOST_BACKWARDS;
    return now->steps >= (rising ? WO_FIT_RISING_BACKWARDS : WO_FIT_LEAST_BACKWARDS);
}

static void mark_path(char *path, const char *state) {
    snprintf(path, PATH_MAX, "%s/%ld.%s", run_folder, (long)getpid(), state);
}

/* Ranks and other helpers run on, untraced, since their peers may need them to finish a step. A
 * simulated rank that stands for all has no peers. */
static bool is_alone(void) {
    if (wo_probe.forked) return false;
    return number_in("WHYOOM_SIM_ONE_RANK") || (!is_helper && wo_output_process()->rank < 0);
}

static void flush_stream(const char *name) {
    PyObject *stream = PySys_GetObject(name);
    if (stream) Py_XDECREF(PyObject_CallMethod(stream, "flush", NULL));
    PyErr_Clear();
}

bool wo_fit_run_review(void) {
    wo_progress now = wo_alloc_trace_progress();
    if (!now.on) return false;
    char stepping[PATH_MAX], traced[PATH_MAX];
    mark_path(stepping, "stepping");
    mark_path(traced, "traced");
    if (!announced) {
        int file = open(stepping, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
        if (file >= 0) close(file);
        announced = true;
    }
    /* Written now and then, in case the process is killed. */
    if (!now.full && !is_enough(&now)) return !(now.steps & (now.steps - 1));

    wo_alloc_trace_stop(now.full ? WO_FIT_RUN_FULL : WO_FIT_RUN_ENOUGH);
    bool written = wo_file_write();
    flush_stream("stdout");
    flush_stream("stderr");
    if (rename(stepping, traced) != 0 || !is_alone()) return !written;
    /* With the GIL, so that no thread goes on. The launcher needs the process tree whole. */
    for (unsigned left = LAUNCHER_SECONDS; left;) left = sleep(left);
    _exit(0);
}
