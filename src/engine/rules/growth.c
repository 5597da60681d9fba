/* A heap snapshot says who grew between two moments. The loop's metrics say whether that went on to
 * its end. A finding needs both. */
#include "analysis/thresholds.h"
#include "engine/blame.h"
#include "engine/forecast.h"
#include "engine/rules/rules.h"
#include "engine/workspaces.h"

typedef struct {
    const wo_recorded *process;
    const wo_loop_row *loop;
    const wo_heap_snapshot_row *snapshot;
    double iterations;
    wo_verdict verdicts[WO_METRICS];
    double explained[WO_SUMS]; /* the pace of the rising holders that do not turn over */
} comparison;

const wo_heap_snapshot_row *wo_last_comparison(const wo_recorded *process,
                                               const wo_loop_row *loop) {
    const wo_heap_snapshot_row *last = NULL;
    WO_EACH (snapshot, process->recording.snapshots)
        if (snapshot->loop == loop->id && snapshot->baseline_tick && (snapshot->complete || !last))
            last = snapshot;
    return last && wo_iterations_in(process, last, loop) >= 1 ? last : NULL;
}

static double pace(const comparison *self, const wo_holder_row *holder, int sum) {
    return (double)holder->gain[sum] / self->iterations;
}

static bool grew_in_storage(const wo_holder_row *holder) {
    const int64_t *gain = holder->gain;
    return wo_more_than(gain[WO_SUM_TENSOR_BYTES] + gain[WO_SUM_ARRAY_BYTES], WO_STORAGE_SHARE,
                        gain[WO_SUM_HOST_BYTES]);
}

/* It has more things than before, but none that is old: a queue of prefetched batches, say, that
 * was caught at a fuller moment. A leak that has only just begun looks the same. */
static bool may_turn_over(const comparison *self, const wo_holder_row *holder) {
    double middle = ((double)self->snapshot->baseline_tick + (double)self->snapshot->tick) / 2;
    bool has_more = holder->flags & WO_HOLDER_MULTIPLIES || holder->gain[WO_SUM_DESCRIPTORS] > 0;
    return has_more && grew_in_storage(holder) && (double)holder->oldest_birth > middle;
}

/* A holder that may turn over is borne out only by a rise that the others do not explain. */
static bool bears_out(const comparison *self, const wo_holder_row *holder, int sum) {
    int metric = sum == WO_SUM_TENSOR_BYTES ? WO_METRIC_TENSORS
                 : sum == WO_SUM_HOST_BYTES ? WO_METRIC_HOST
                                            : WO_METRIC_DESCRIPTORS;
    double rate = pace(self, holder, sum), rise = self->verdicts[metric].rate;
    if (rate <= 0) return false;
    if (!may_turn_over(self, holder)) return rise >= WO_METRIC_SHARE * rate;
    return rise - self->explained[sum] >= WO_METRIC_SHARE * WO_MAX(rate, rise);
}

/* Beside a real leak, a list that is emptied every epoch can be caught at a fuller moment. Then
 * the line that makes its tensors has long since had its most. */
static bool kept_rising(const comparison *self, const wo_holder_row *holder, bool leads) {
    const wo_site_row *made = wo_find_site(self->process, holder->made_site);
    if (!made || !made->high) return true;
    double rate = pace(self, holder, WO_SUM_TENSOR_BYTES),
           metric = self->verdicts[WO_METRIC_TENSORS].rate;
    if (leads && metric >= rate / WO_SAME_RATE_RATIO && metric <= rate * WO_SAME_RATE_RATIO)
        return true;
    return (double)made->high_tick >=
           ((double)self->loop->last_tick + (double)self->snapshot->baseline_tick) / 2;
}

static bool is_rising(const comparison *self, const wo_holder_row *holder, bool leads) {
    double tensors = pace(self, holder, WO_SUM_TENSOR_BYTES),
           host = pace(self, holder, WO_SUM_HOST_BYTES);
    if (bears_out(self, holder, WO_SUM_DESCRIPTORS)) return true;
    if (tensors >= host)
        return bears_out(self, holder, WO_SUM_TENSOR_BYTES) && kept_rising(self, holder, leads);
    return bears_out(self, holder, WO_SUM_HOST_BYTES) ||
           (tensors >= WO_TENSOR_BESIDE_HOST_SHARE * host &&
            bears_out(self, holder, WO_SUM_TENSOR_BYTES));
}

static bool is_compared(const comparison *self, const wo_holder_row *holder) {
    return holder->snapshot == self->snapshot->id && holder->root <= WO_ROOT_NATIVE;
}

static void sum_explained(comparison *self) {
    WO_EACH (holder, self->process->recording.holders) {
        if (!is_compared(self, holder) || may_turn_over(self, holder) ||
            !is_rising(self, holder, false))
            continue;
        for (int sum = 0; sum < WO_SUMS; sum++)
            self->explained[sum] += WO_MAX(pace(self, holder, sum), 0);
    }
}

/* Loading a data set, building a model or computing features grows by design, and ends. */
static bool is_collected(const wo_finding *finding) {
    const wo_process_row *process = &finding->process->row;
    const wo_loop_row *loop = finding->loop;
    /* A producer's loop runs no model either, but it runs beside the loop that does. */
    const wo_loop_row *measured = wo_find_loop(finding->process, finding->snapshot->loop);
    if (wo_runs_backward(loop) || wo_runs_backward(measured) ||
        wo_runs_model(measured) > wo_runs_model(loop))
        return false;
    if (!loop->backwards && process->backwards) return true;
    if (!wo_runs_model(loop))
        return finding->holder->gain[WO_SUM_PARAMETERS] > 0 || wo_is_set_up(finding->process, loop);
    double peak = wo_peak_without_workspaces(finding->process, finding->holder->device);
    return process->state == WO_EXITED && loop->runs == 1 &&
           wo_rate(finding) * (double)loop->iterations < WO_COLLECTED_PEAK_SHARE * peak;
}

/* A little for each epoch is less still for each step. */
static bool is_small(const wo_finding *finding) {
    double iterations = wo_iterations_in(finding->process, finding->snapshot, finding->loop),
           steps = iterations;
    WO_EACH (loop, finding->process->recording.loops)
        if (loop->parent == finding->loop->id && wo_runs_model(loop))
            steps = WO_MAX(steps, wo_iterations_in(finding->process, finding->snapshot, loop));
    return wo_rate(finding) * iterations <
           WO_PLAIN_RATE * WO_MIN(steps, WO_MOST_STEPS_AN_ITERATION * iterations);
}

static wo_finding_kind kind_of_values(const wo_finding *finding) {
    const wo_holder_row *holder = finding->holder;
    const int64_t *sum = holder->sum, *gain = holder->gain;
    if (holder->capacity) return WO_BOUNDED;
    if (gain[WO_SUM_PARAMETERS] <= 0 &&
        wo_more_than(gain[WO_SUM_TRAINING_BYTES], WO_TRAINING_STATE_SHARE,
                     gain[WO_SUM_TENSOR_BYTES]) &&
        gain[WO_SUM_TENSOR_BYTES] > 0)
        return WO_TRAINING_STATE;
    int64_t stored = sum[WO_SUM_TENSOR_BYTES] + sum[WO_SUM_ARRAY_BYTES];
    if (holder->flags & WO_HOLDER_SHARED_MEMORY && holder->flags & WO_HOLDER_MULTIPLIES)
        return WO_SHARED_MEMORY_KEPT;
    bool only_rounded = stored - holder->viewed <= WO_PIN_BYTES * holder->storages;
    if (holder->viewed > 0 && !only_rounded && stored >= WO_PIN_RATIO * holder->viewed &&
        grew_in_storage(holder) && holder->storages >= WO_PIN_STORAGES)
        return WO_VIEW_PINS;
    if (is_small(finding) && !wo_is_doomed(finding)) return WO_SMALL_VALUES;
    if (is_collected(finding)) return WO_COLLECTED;
    if (holder->root == WO_ROOT_NATIVE && !wo_watched_site(finding->process, holder) &&
        holder->flags & WO_HOLDER_MULTIPLIES)
        return WO_NATIVE_LEAK;
    bool more_objects = holder->flags & WO_HOLDER_MULTIPLIES || gain[WO_SUM_ITEMS] > 0 ||
                        holder->count > WO_FEW_OBJECTS;
    return more_objects ? WO_VALUES_KEPT : WO_VALUE_EXTENDED;
}

static void judge_rising(const comparison *self, const wo_holder_row *holder,
                         wo_findings *findings) {
    wo_finding finding = wo_finding_for(self->process, self->snapshot, holder);
    bool has_graphs =
        pace(self, holder, WO_SUM_NODES) >= WO_NODE_RATE &&
        (WO_MAX(holder->graph_iterations, holder->tensor_iterations) >= WO_OLD_ITERATIONS ||
         holder->flags & WO_HOLDER_MULTIPLIES) &&
        wo_more_than(holder->gain[WO_SUM_NODES], WO_NODES_PER_LEAF, holder->leaf_nodes);
    if (holder->flags & WO_HOLDER_FRAMES && !holder->capacity) {
        finding.kind = WO_TRACEBACK_KEPT;
    } else if (has_graphs) {
        finding.kind = wo_graph_kind(self->process, holder, finding.loop);
        /* One that a backward() consumes is a cost, and counts only if it is long. */
        if (finding.kind == WO_GRAPH_UNROLLED) return;
    } else if (bears_out(self, holder, WO_SUM_DESCRIPTORS)) {
        finding.kind =
            holder->flags & WO_HOLDER_SHARED_MEMORY ? WO_SHARED_MEMORY_KEPT : WO_DESCRIPTORS_KEPT;
    } else {
        finding.kind = kind_of_values(&finding);
    }
    /* A variable that each iteration overwrites keeps nothing, unless what it has is old. */
    bool is_old = holder->tensor_iterations >= WO_OLD_ITERATIONS ||
                  holder->graph_iterations >= WO_OLD_ITERATIONS ||
                  holder->flags & WO_HOLDER_MULTIPLIES;
    bool is_trifle = wo_is_note(&finding) &&
                     (wo_rate(&finding) < WO_NOTE_RATE || holder->gain[WO_SUM_PARAMETERS] > 0 ||
                      (finding.kind == WO_SMALL_VALUES && !finding.tensor_rate &&
                       !wo_watched_site(self->process, holder)));
    if ((holder->root != WO_ROOT_TRANSIENT || is_old) && !is_trifle) WO_PUSH(*findings, finding);
}

/* Reading an inherited object writes its reference count, and so copies its page. */
static bool judge_copying(const comparison *self, const wo_holder_row *holder,
                          wo_findings *findings) {
    double rate =
        pace(self, holder, WO_SUM_COPIED_BYTES) - WO_MAX(pace(self, holder, WO_SUM_HOST_BYTES), 0);
    if (rate < WO_COPIED_RATE || (double)holder->sum[WO_SUM_HOST_BYTES] < WO_COPIED_SOURCE ||
        self->verdicts[WO_METRIC_PRIVATE].course != WO_RISING)
        return false;
    wo_finding finding = {.kind = WO_PAGES_COPIED,
                          .process = self->process,
                          .snapshot = self->snapshot,
                          .holder = holder,
                          .loop = self->loop,
                          .host_rate = rate};
    wo_blame_site(&finding, wo_find_site(self->process, holder->made_site), "made");
    WO_PUSH(*findings, finding);
    return true;
}

static void note_stopped(const comparison *self, const wo_holder_row *holder,
                         wo_findings *findings) {
    bool in_tensors = holder->gain[WO_SUM_TENSOR_BYTES] >= holder->gain[WO_SUM_HOST_BYTES];
    wo_course course = self->verdicts[in_tensors ? WO_METRIC_TENSORS : WO_METRIC_HOST].course;
    wo_finding note = wo_finding_for(self->process, self->snapshot, holder);
    note.kind = course == WO_RELEASED ? WO_RELEASED_AGAIN : WO_SETTLED_DOWN;
    if ((course == WO_RELEASED || course == WO_SETTLED) && wo_rate(&note) >= WO_PLAIN_RATE)
        WO_PUSH(*findings, note);
}

void wo_find_growth(const wo_recorded *process, wo_findings *findings) {
    WO_EACH (loop, process->recording.loops) {
        comparison self = {
            .process = process, .loop = loop, .snapshot = wo_last_comparison(process, loop)};
        if (!self.snapshot) continue;
        self.iterations = wo_iterations_in(process, self.snapshot, loop);
        for (int metric = 0; metric < WO_METRICS; metric++)
            self.verdicts[metric] = wo_loop_verdict(process, loop, metric);
        sum_explained(&self);
        bool leads = true; /* a heap snapshot lists the largest gain first */
        WO_EACH (holder, process->recording.holders) {
            if (!is_compared(&self, holder)) continue;
            if (judge_copying(&self, holder, findings)) continue;
            if (is_rising(&self, holder, leads))
                judge_rising(&self, holder, findings);
            else if (leads)
                note_stopped(&self, holder, findings);
            leads = false;
        }
    }
}
