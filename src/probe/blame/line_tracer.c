#include "probe/blame/line_tracer.h"

#include "probe/blame/readings.h"
#include "probe/compat/torch/objects.h"
#include "probe/output/recording_state.h"
#include "probe/tracking/weak_pointers.h"

enum { MOST_TARGETS = 24, MOST_LINES = 8, ENOUGH_EVENTS = 50000, MOST_EVENTS = 600000 };

typedef struct {
    wo_target target;
    PyObject *name;
    wo_reading last;
} watchpoint;

typedef struct {
    size_t holder;
    struct {
        uint32_t site;
        int weight;
    } lines[MOST_LINES];
    int best;
} evidence;

static struct {
    watchpoint watchpoints[MOST_TARGETS];
    evidence holders[MOST_TARGETS];
    size_t watchpoint_count, holder_count, holders_seen;
    const wo_loop *loop;
    long first_iteration, patience, events;
    unsigned round;
} watch;

static evidence *evidence_for(size_t holder) {
    for (size_t i = 0; i < watch.holder_count; i++)
        if (watch.holders[i].holder == holder) return &watch.holders[i];
    watch.holders[watch.holder_count] = (evidence){.holder = holder};
    return &watch.holders[watch.holder_count++];
}

/* The line that changes it most often wins, and of equals the first. */
static void credit(const wo_target *target, uint32_t site) {
    evidence *self = evidence_for(target->holder);
    int line = 0;
    while (line < MOST_LINES && self->lines[line].weight && self->lines[line].site != site) line++;
    if (line == MOST_LINES) return;
    self->lines[line].site = site;
    self->lines[line].weight += target->kind == WO_WATCHPOINT_LENGTH ? 4 : 1;
    watch.holders_seen += !self->best;
    if (self->lines[line].weight <= self->best) return;
    self->best = self->lines[line].weight;
    wo_output.holders.at[target->holder].watched_site = site;
}

/* Whatever has changed was changed by the line that this thread was on at its last event. */
static void look(const wo_thread *thread) {
    bool paused = wo_gc_pause();
    for (watchpoint *self = watch.watchpoints; self < watch.watchpoints + watch.watchpoint_count;
         self++) {
        wo_reading now = wo_read_target(&thread->stack, &self->target, self->name);
        if (now.absent) continue;
        if (thread->tracer_round == watch.round && wo_reading_grew(&self->target, self->last, now))
            credit(&self->target, wo_site_of(thread->watched.calls, thread->watched.depth));
        self->last = now;
    }
    wo_torch_functions_restore();
    if (paused) wo_gc_resume();
}

static void remember_line(wo_thread *thread, bool returning) {
    thread->tracer_round = watch.round;
    thread->watched.depth = WO_MAX(thread->stack.depth - returning, 0);
    thread->watched.calls = memcpy(thread->watched.slots, thread->stack.calls,
                                   (size_t)thread->watched.depth * sizeof(wo_call));
}

static bool is_done(void) {
    long iterations = watch.loop->row.iterations - watch.first_iteration;
    if (watch.holders_seen == watch.holder_count)
        return iterations >= 2 || watch.events > ENOUGH_EVENTS;
    return iterations > watch.patience || watch.events > MOST_EVENTS;
}

static int on_event(PyObject *unused, PyFrameObject *frame, int event, PyObject *argument);

void wo_line_tracer_stop(void) {
    if (!watch.watchpoint_count) return;
    wo_trace_threads(NULL, on_event);
    for (; watch.watchpoint_count; watch.watchpoint_count--) {
        watchpoint *self = &watch.watchpoints[watch.watchpoint_count - 1];
        wo_weak_pointer_disarm(&self->target.object);
        Py_CLEAR(self->name);
    }
}

static int on_event(PyObject *Py_UNUSED(unused), PyFrameObject *Py_UNUSED(frame), int event,
                    PyObject *Py_UNUSED(argument)) {
    if (wo_here.busy || !watch.watchpoint_count || PyErr_Occurred()) return 0;
    wo_here.busy = true;
    wo_thread *thread = wo_this_thread();
    if (thread) {
        watch.events++;
        wo_stack_read(&thread->stack, PyThreadState_Get());
        look(thread);
        remember_line(thread, event == PyTrace_RETURN);
        if (is_done()) {
            wo_line_tracer_stop();
            thread->due |= WO_DUE_WRITE;
        }
    }
    wo_here.busy = false;
    return 0;
}

void wo_line_tracer_new_threads(void) {
    if (watch.watchpoint_count) wo_trace_threads(on_event, on_event);
}

void wo_line_tracer_start(const wo_targets *targets, const wo_loop *loop, long patience) {
    wo_thread *thread = wo_this_thread();
    if (!thread || !targets->len || !wo_trace_threads(on_event, on_event)) return;
    watch.holder_count = watch.holders_seen = 0;
    watch.loop = loop;
    watch.first_iteration = loop->row.iterations;
    watch.patience = patience;
    watch.events = 0;
    watch.round++;
    for (size_t i = 0; i < WO_MIN(targets->len, MOST_TARGETS); i++) {
        watchpoint *self = &watch.watchpoints[watch.watchpoint_count++];
        *self = (watchpoint){.target = targets->at[i]};
        self->name = PyUnicode_DecodeFSDefault(self->target.name);
        if (self->target.kind != WO_WATCHPOINT_LOCAL) wo_weak_pointer_arm(&self->target.object);
        evidence_for(self->target.holder);
    }
    PyErr_Clear();
    wo_stack_read(&thread->stack, PyThreadState_Get());
    look(thread);
    remember_line(thread, false);
}
