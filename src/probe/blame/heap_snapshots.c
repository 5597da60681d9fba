#include "probe/blame/heap_snapshots.h"

#include "analysis/thresholds.h"
#include "probe/blame/line_tracer.h"
#include "probe/blame/reserve.h"
#include "probe/heap/child.h"
#include "probe/heap/torch_stores.h"
#include "probe/heap/unexplained.h"
#include "probe/output/recording_state.h"
#include "probe/output/roles.h"
#include "probe/tracking/events.h"
#include "probe/tracking/schedule.h"

enum { MOST_BASELINES = 6 };

typedef struct {
    wo_loop *loop;
    wo_baseline baseline;
    long sizes;
    WO_VEC(int64_t) iterations; /* of every loop, at the time */
} history;

static history histories[MOST_BASELINES];

static void forget(history *self) {
    WO_FREE(self->baseline.tallies);
    WO_FREE(self->iterations);
    *self = (history){0};
}

void wo_heap_snapshots_clear(void) {
    wo_line_tracer_stop();
    for (size_t i = 0; i < MOST_BASELINES; i++) forget(&histories[i]);
}

/* The loop's own, or else the one that has gone unused longest, emptied. */
static history *history_of(wo_loop *loop) {
    history *oldest = histories;
    for (history *self = histories; self < histories + MOST_BASELINES; self++) {
        if (self->loop == loop) return self;
        if (self->baseline.tick < oldest->baseline.tick) oldest = self;
    }
    forget(oldest);
    oldest->loop = loop;
    return oldest;
}

/* Makes the end of the loop's first pass the baseline. Each pass is taken to be as long. */
static void look_back(history *self) {
    const wo_loop *outer = self->loop;
    self->baseline = (wo_baseline){.tick = outer->first_start.tick,
                                   .host_bytes = WO_LOAD(wo_probe.samples.bytes),
                                   .untaken = true};
    self->sizes = wo_distinct_sizes();
    for (long id = 1; id <= wo_loop_count(); id++) {
        const wo_loop *loop = wo_loop_at(id);
        WO_PUSH(self->iterations, loop->row.iterations /
                                      (wo_loop_is_within(loop, outer) ? outer->row.iterations : 1));
    }
}

static void record_spans(history *before, int64_t snapshot) {
    for (long id = 1; id <= wo_loop_count(); id++) {
        if (before->iterations.len < (size_t)id) WO_PUSH(before->iterations, 0);
        const wo_loop *loop = wo_loop_at(id);
        int64_t iterations = loop->row.iterations - before->iterations.at[id - 1];
        if (iterations && !loop->row.inner)
            WO_PUSH(wo_output.spans, (wo_span_row){snapshot, id, iterations});
        before->iterations.at[id - 1] = loop->row.iterations;
    }
}

/* A holder is traced once, and not at all if it could be no more than a note. */
static bool is_worth_tracing(const wo_holder_row *holder, int64_t iterations) {
    WO_EACH (earlier, wo_output.holders)
        if (earlier->path == holder->path && earlier->scope == holder->scope &&
            earlier->watched_site)
            return false;
    /* However small its blocks are, they may be what pins malloc's gaps. */
    WO_EACH (resident, wo_output.residents)
        if (resident->idle && holder->storages) return true;
    return holder->graph_iterations >= WO_FIRST_SNAPSHOT_MARKS || holder->gain[WO_SUM_NODES] > 0 ||
           holder->flags & (WO_HOLDER_FEEDS | WO_HOLDER_FRAMES) ||
           (double)wo_weight(holder->gain) >= WO_TRACER_RATE * (double)iterations;
}

static void start_line_tracer(wo_watchpoints *watchpoints, const wo_loop *loop,
                              int64_t iterations) {
    size_t kept = 0;
    WO_EACH (watchpoint, *watchpoints)
        if (is_worth_tracing(&wo_output.holders.at[watchpoint->holder], iterations))
            watchpoints->at[kept++] = *watchpoint;
    watchpoints->len = kept;
    wo_line_tracer_start(watchpoints, loop,
                         WO_MAX(WO_TRACER_LEAST_WAIT, WO_MIN(iterations, WO_TRACER_MOST_WAIT)));
}

/* Replaces the recording with the child's, or else says what the ledger can by itself. */
static void take_snapshot(const wo_request *request, wo_answer *answer) {
    const char *failure = wo_walk_in_child(request, &wo_output, answer);
    if (!failure) {
        wo_recording_free(&wo_output);
        wo_output = answer->recording;
        if (request->baseline->failed) WO_LAST(wo_output.snapshots).baseline_tick = 0;
        return;
    }
    wo_recording_free(&answer->recording);
    answer->watchpoints.len = 0;
    wo_output_process()->snapshot_failure = wo_intern(&wo_output, failure);
    wo_record_unexplained(&wo_output, request, NULL, 0);
    WO_PUSH(wo_output.snapshots, request->row);
}

static void look_in_stores(const wo_request *request) {
    if (!wo_stores_are_suspect(request, &wo_output)) return;
    wo_answer answer = {0};
    if (!wo_work_in_child(wo_measure_stores, request, &wo_output, &answer))
        for (size_t i = wo_output.holders.len; i < answer.recording.holders.len; i++) {
            wo_holder_row store = answer.recording.holders.at[i];
            store.path = wo_intern(&wo_output, wo_string(&answer.recording, store.path));
            WO_PUSH(wo_output.holders, store);
        }
    wo_recording_free(&answer.recording);
    WO_FREE(answer.tallies);
}

static void snapshot_and_trace(wo_loop *loop, int reason, const wo_question *question) {
    long elapsed_us = wo_elapsed_us(), start = wo_now_us();
    long host_bytes = WO_LOAD(wo_probe.samples.bytes);
    history none = {0}, *before = loop && reason == WO_FOR_GROWTH ? history_of(loop) : &none;
    if (before != &none && !before->baseline.tick && wo_cannot_wait(loop)) look_back(before);
    wo_line_tracer_stop();
    wo_output_prune();
    wo_find_roles();
    wo_request request = {.loop = loop, .baseline = &before->baseline, .question = question};
    request.row = (wo_heap_snapshot_row){.id = ++wo_output_process()->snapshots,
                                         .loop = loop ? loop->row.id : 0,
                                         .reason = reason,
                                         .new_sizes = wo_distinct_sizes() - before->sizes,
                                         .site = wo_current_site(),
                                         .tick = WO_LOAD(wo_probe.ledger.tick),
                                         .elapsed_us = elapsed_us,
                                         .iteration = loop ? loop->row.iterations : 0,
                                         .run_iteration = loop ? loop->run_iteration : 0,
                                         .baseline_tick = before->baseline.tick,
                                         .host_gain = host_bytes - before->baseline.host_bytes};
    request.iterations = request.row.iteration;
    if (before != &none && before->iterations.len >= (size_t)loop->row.id)
        request.iterations -= before->iterations.at[loop->row.id - 1];
    if (wo_probe.forked && before != &none) wo_pages_read(&request.pages);
    if (before != &none) wo_examine_reserve(&request);
    wo_answer answer = {0};
    take_snapshot(&request, &answer);
    wo_pages_free(&request.pages);
    WO_FREE(request.pools);

    if (before != &none) {
        record_spans(before, request.row.id);
        if (WO_LAST(wo_output.snapshots).complete) look_in_stores(&request);

        const wo_heap_snapshot_row *taken = &WO_LAST(wo_output.snapshots);
        WO_FREE(before->baseline.tallies);
        before->baseline =
            (wo_baseline){request.row.tick, host_bytes, !taken->complete, answer.tallies, false};
        before->sizes = wo_distinct_sizes();
        wo_schedule_next_snapshot(loop, wo_now_us() - start,
                                  taken->complete && taken->baseline_tick);
        WO_STORE(wo_probe.snapshot_tick, request.row.tick);
    } else {
        WO_FREE(answer.tallies);
    }
    if (loop && reason < WO_FOR_OOM)
        start_line_tracer(&answer.watchpoints, loop, request.iterations);
    WO_FREE(answer.watchpoints);
    WO_LAST(wo_output.snapshots).took_us = wo_now_us() - start;
    wo_output_process()->snapshot_us += wo_now_us() - start;
    /* The program's own pace is what a forecast needs. */
    if (loop) loop->last.us += wo_now_us() - start;
}

void wo_take_heap_snapshot(wo_loop *loop, int reason) { snapshot_and_trace(loop, reason, NULL); }

void wo_take_inventory(const wo_question *question) {
    snapshot_and_trace(NULL, WO_FOR_INVENTORY, question);
}
