#include "probe/inquiry/inquiry.h"

#include "analysis/thresholds.h"
#include "probe/census/child.h"
#include "probe/census/unexplained.h"
#include "probe/inquiry/watch.h"
#include "probe/record/archive.h"
#include "probe/record/roles.h"
#include "probe/trace/events.h"
#include "probe/trace/schedule.h"

enum { MOST_BASELINES = 6, LEAST_PATIENCE = 3, MOST_PATIENCE = 64 };

typedef struct {
    wo_loop *loop;
    wo_baseline baseline;
    long sizes;
    WO_VEC(int64_t) passes; /* of every loop, at the time */
} memory;

static memory memories[MOST_BASELINES];

static void forget(memory *self) {
    WO_FREE(self->baseline.tallies);
    WO_FREE(self->passes);
    *self = (memory){0};
}

void wo_inquiries_clear(void) {
    wo_watch_stop();
    for (size_t i = 0; i < MOST_BASELINES; i++) forget(&memories[i]);
}

/* The loop's own, or else the one that has gone unused longest, emptied. */
static memory *memory_of(wo_loop *loop) {
    memory *oldest = memories;
    for (memory *self = memories; self < memories + MOST_BASELINES; self++) {
        if (self->loop == loop) return self;
        if (self->baseline.tick < oldest->baseline.tick) oldest = self;
    }
    forget(oldest);
    oldest->loop = loop;
    return oldest;
}

static void record_spans(memory *before, int64_t census) {
    for (long id = 1; id <= wo_loop_count(); id++) {
        if (before->passes.len < (size_t)id) WO_PUSH(before->passes, 0);
        const wo_loop *loop = wo_loop_at(id);
        int64_t passes = loop->row.passes - before->passes.at[id - 1];
        if (passes && !loop->row.inner)
            WO_PUSH(wo_archive.spans, (wo_span_row){census, id, passes});
        before->passes.at[id - 1] = loop->row.passes;
    }
}

/* One holder is watched once, and not at all if it could be no more than a note. */
static bool is_worth_watching(const wo_holder_row *holder, int64_t passes) {
    WO_EACH (earlier, wo_archive.holders)
        if (earlier->path == holder->path && earlier->scope == holder->scope &&
            earlier->watched_site)
            return false;
    return holder->graph_passes >= WO_FIRST_CENSUS_STAIRS || holder->gain[WO_SUM_NODES] > 0 ||
           holder->flags & (WO_HOLDER_FEEDS | WO_HOLDER_FRAMES) ||
           (double)wo_weight(holder->gain) >= WO_PLAIN_RATE / 8 * (double)passes;
}

static void start_watch(wo_targets *targets, const wo_loop *loop, int64_t passes) {
    size_t kept = 0;
    WO_EACH (target, *targets)
        if (is_worth_watching(&wo_archive.holders.at[target->holder], passes))
            targets->at[kept++] = *target;
    targets->len = kept;
    wo_watch_start(targets, loop, WO_MAX(LEAST_PATIENCE, WO_MIN(passes, MOST_PATIENCE)));
}

/* Replaces the archive with the child's, or else says what the ledger can by itself. */
static void take_census(const wo_request *request, wo_answer *answer) {
    const char *failure = wo_survey_in_child(request, &wo_archive, answer);
    if (!failure) {
        wo_recording_free(&wo_archive);
        wo_archive = answer->recording;
        if (request->baseline->failed) WO_LAST(wo_archive.censuses).baseline_tick = 0;
        return;
    }
    wo_recording_free(&answer->recording);
    answer->targets.len = 0;
    wo_archive_process()->census_failure = wo_intern(&wo_archive, failure);
    wo_record_unexplained(&wo_archive, request, NULL, 0);
    WO_PUSH(wo_archive.censuses, request->row);
}

static void inquire(wo_loop *loop, int reason, const wo_question *question) {
    long elapsed_us = wo_elapsed_us(), start = wo_now_us();
    long host_bytes = WO_LOAD(wo_probe.samples.bytes);
    memory none = {0}, *before = loop && reason == WO_FOR_GROWTH ? memory_of(loop) : &none;
    wo_watch_stop();
    wo_archive_prune();
    wo_find_roles();
    wo_request request = {.loop = loop, .baseline = &before->baseline, .question = question};
    request.row = (wo_census_row){.id = ++wo_archive_process()->censuses,
                                  .loop = loop ? loop->row.id : 0,
                                  .reason = reason,
                                  .new_sizes = wo_distinct_sizes() - before->sizes,
                                  .site = wo_current_site(),
                                  .tick = WO_LOAD(wo_probe.ledger.tick),
                                  .elapsed_us = elapsed_us,
                                  .pass = loop ? loop->row.passes : 0,
                                  .run_pass = loop ? loop->run_pass : 0,
                                  .baseline_tick = before->baseline.tick,
                                  .host_gain = host_bytes - before->baseline.host_bytes};
    if (wo_probe.forked && before != &none) wo_pages_read(&request.pages);
    wo_answer answer = {0};
    take_census(&request, &answer);
    wo_pages_free(&request.pages);

    int64_t passes = request.row.pass;
    if (before != &none) {
        if (before->passes.len >= (size_t)loop->row.id)
            passes -= before->passes.at[loop->row.id - 1];
        record_spans(before, request.row.id);

        const wo_census_row *taken = &WO_LAST(wo_archive.censuses);
        WO_FREE(before->baseline.tallies);
        before->baseline =
            (wo_baseline){request.row.tick, host_bytes, !taken->complete, answer.tallies};
        before->sizes = wo_distinct_sizes();
        wo_schedule_next_census(loop, wo_now_us() - start, taken->complete && taken->baseline_tick);
        WO_STORE(wo_probe.census_tick, request.row.tick);
    } else {
        WO_FREE(answer.tallies);
    }
    if (loop && reason < WO_FOR_OOM) start_watch(&answer.targets, loop, passes);
    WO_FREE(answer.targets);
    WO_LAST(wo_archive.censuses).took_us = wo_now_us() - start;
    wo_archive_process()->census_us += wo_now_us() - start;
    /* The program's own pace is what a forecast needs. */
    if (loop) loop->last.us += wo_now_us() - start;
}

void wo_inquire(wo_loop *loop, int reason) { inquire(loop, reason, NULL); }

void wo_inquire_about(const wo_question *question) { inquire(NULL, WO_FOR_INVENTORY, question); }
