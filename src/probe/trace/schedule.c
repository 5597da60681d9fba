#include "probe/trace/schedule.h"

#include "analysis/thresholds.h"

enum {
    MOST_RESUMPTIONS = 3,
    EARLY_PASSES = 6,
    SHORT_RUN = 64,
    MOST_LAYERS = 512,
    MOST_BACKWARDS_A_RUN = 3,
    LONG_GRAPH_LEG = WO_LONG_GRAPH_CHECK / 3,
};

bool wo_deserves_census(const wo_loop *loop) {
    if (wo_runs_model(&loop->row)) return !loop->parent || loop->row.passes >= 3 * loop->row.runs;
    if (!loop->runs_user_code || WO_LOAD(wo_probe.steps) != loop->steps_at_start) return false;
    int hops = 0;
    for (const wo_loop *above = loop->parent; above && hops++ < 16; above = above->parent)
        if (above->row.passes >= WO_JUDGED_PASSES) return false;
    return true;
}

static void ask_for_census(wo_thread *thread, wo_loop *loop, int reason) {
    thread->suspect = loop;
    thread->census_reason = reason;
    /* When each pass needs more than the last, look while its growing input is being made. */
    bool widening =
        reason == WO_FOR_GROWTH && wo_trend_height(&loop->gauges->trends[WO_GAUGE_WORKING]) >=
                                       loop->gauges->at_census[WO_GAUGE_WORKING].ordinal + 2;
    thread->census_deadline = widening ? loop->row.passes + 2 : 0;
    if (!widening) thread->due |= WO_DUE_CENSUS;
}

/* After a long pause, growth is a new matter, unless another gauge was rising all along. */
static bool starts_afresh(const wo_loop *loop, int gauge) {
    const wo_gauges *gauges = loop->gauges;
    for (int other = 0; other < WO_GAUGES; other++)
        if (wo_trend_height(&gauges->trends[other]) > gauges->at_census[other].ordinal + 2 &&
            other != gauge &&
            wo_trend_judge(&gauges->trends[other], loop->row.passes).course == WO_RISING)
            return false;
    return loop->censuses > 2 && !gauges->trends[gauge].falls &&
           loop->resumptions < MOST_RESUMPTIONS;
}

/* Early in a run, what the loop accumulates has had no time to show. */
static bool is_well_under_way(const wo_loop *loop) {
    return loop->row.runs == 1 ||
           loop->run_pass >= WO_MIN(EARLY_PASSES, loop->row.passes / loop->row.runs / 2);
}

/* A recurrent model's forward pass looks like growth: a short loop whose graph is freed by a
 * backward() after each run. Before the first, only the code around it can suggest that. */
static bool is_unrolling(const wo_loop *loop) {
    bool builds_graph =
        !loop->row.backward_passes && loop->last.sequence != loop->run_start.sequence;
    if (!loop->parent || !builds_graph || loop->run_pass >= SHORT_RUN) return false;
    if (loop->row.runs == 1)
        return !loop->run_start.backwards && loop->parent->text->calls_backward;
    long runs = loop->row.runs - 1;
    long backwards = loop->run_start.backwards - loop->life_start.backwards;
    return loop->gauges->trends[WO_GAUGE_TENSORS].falls && backwards >= runs &&
           backwards <= MOST_BACKWARDS_A_RUN * runs;
}

/* Making a model's layers grows memory by design, in nearly every program. */
static bool is_building_a_model(const wo_loop *loop) {
    long parameters = WO_LOAD(wo_probe.parameters_made) - loop->parameters_at_start;
    return !wo_runs_model(&loop->row) && loop->row.passes < MOST_LAYERS &&
           4 * parameters >= loop->row.passes;
}

static long stairs_to_next_census(const wo_loop *loop, int gauge) {
    if (loop->censuses) return loop->census_gap;
    bool soon = wo_runs_model(&loop->row) || gauge >= WO_GAUGE_PRIVATE;
    /* Caches and garbage lift host memory by a few stairs in any program, and threads that
     * overlap by chance lift every gauge. */
    return (soon ? WO_FIRST_CENSUS_STAIRS : WO_FIRST_IDLE_CENSUS_STAIRS) +
           (gauge == WO_GAUGE_HOST ? WO_HOST_EXTRA_STAIRS : 0) +
           (loop->shared ? WO_SHARED_EXTRA_STAIRS : 0);
}

static double pace_since_census(const wo_gauges *gauges, int gauge) {
    wo_stair top = wo_trend_top(&gauges->trends[gauge]), before = gauges->at_census[gauge];
    return (double)(top.level - before.level) / (double)WO_MAX(top.pass - before.pass, 1);
}

/* Growth that keeps the pace which the last censuses explained is very likely the same growth. It
 * is looked at again only once that costs next to nothing: each census has more to walk. */
static bool is_explained(const wo_loop *loop, int gauge) {
    double pace = pace_since_census(loop->gauges, gauge), known = loop->gauges->census_pace[gauge];
    return loop->censuses >= WO_CONFIRMING_CENSUSES && loop->census_pass >= WO_LONG_GRAPH_CHECK &&
           pace <= WO_SAME_PACE * known && known <= WO_SAME_PACE * pace &&
           loop->last.us < loop->affordable_us;
}

void wo_schedule_for_stair(wo_thread *thread, wo_loop *loop, int gauge) {
    const wo_trend *trend = &loop->gauges->trends[gauge];
    wo_stair *at_census = &loop->gauges->at_census[gauge];
    if (thread->suspect) return;
    if (wo_trend_resumed(trend) && starts_afresh(loop, gauge)) {
        loop->resumptions++;
        loop->censuses = 0;
        *at_census = wo_trend_top(trend);
    }
    if (wo_trend_height(trend) >= at_census->ordinal + stairs_to_next_census(loop, gauge) &&
        wo_trend_is_brisk(trend) && is_well_under_way(loop) && !is_unrolling(loop) &&
        !is_building_a_model(loop) && !is_explained(loop, gauge) && wo_deserves_census(loop))
        ask_for_census(thread, loop, WO_FOR_GROWTH);
}

/* Censuses come at 4, 7, 14 and 28 stairs, and from then on four times as far apart each time. */
void wo_schedule_next_census(wo_loop *loop, long took_us, bool complete) {
    wo_gauges *gauges = loop->gauges;
    if (!gauges) return;
    for (int gauge = 0; gauge < WO_GAUGES; gauge++) {
        gauges->census_pace[gauge] = complete ? pace_since_census(gauges, gauge) : 0;
        gauges->at_census[gauge] = wo_trend_top(&gauges->trends[gauge]);
    }
    loop->census_pass = loop->row.passes;
    loop->affordable_us = wo_now_us() + WO_WAIT_PER_CENSUS_COST * took_us;
    loop->censuses++;
    if (!wo_runs_model(&loop->row))
        loop->census_gap = loop->censuses == 1 ? WO_FIRST_IDLE_CENSUS_STAIRS : 8 * loop->census_gap;
    else if (loop->censuses <= 2)
        loop->census_gap = WO_GROWTH_STAIRS - (loop->censuses == 1 ? WO_FIRST_CENSUS_STAIRS : 0);
    else
        loop->census_gap *= loop->censuses == 3 ? 2 : 4;
}

/* In a loop that trains, the sampler's noise on each step's own graph can look like two rises. */
static bool has_only_wavered(const wo_loop *loop) {
    return loop->gauges && loop->row.backward_passes &&
           wo_trend_height(&loop->gauges->trends[WO_GAUGE_TENSORS]) < WO_FIRST_CENSUS_STAIRS &&
           wo_trend_height(&loop->gauges->trends[WO_GAUGE_HOST]) < WO_FIRST_CENSUS_STAIRS;
}

/* One graph may span a run and be freed after it, which no trend shows as growth. */
static void check_for_long_graph(wo_thread *thread, wo_loop *loop) {
    long tensors = wo_ledger_held(&wo_probe.ledger), host = WO_LOAD(wo_probe.samples.bytes);
    bool rose = tensors - loop->leg_tensors >= 4L * WO_TENSOR_QUANTUM ||
                host - loop->leg_host >= WO_HOST_QUANTUM;
    loop->rose_on_each_leg = loop->run_pass == LONG_GRAPH_LEG || (loop->rose_on_each_leg && rose);
    loop->leg_tensors = tensors;
    loop->leg_host = host;
    if (loop->run_pass < WO_LONG_GRAPH_CHECK || !loop->rose_on_each_leg || has_only_wavered(loop))
        return;
    /* Once with backward() in the loop and once without: one loop may train and validate. */
    unsigned check = 1U << (thread->backwards != loop->run_start.backwards);

    bool recording = wo_sequence() - loop->run_start.sequence >= WO_LONG_GRAPH_CHECK / 2;
    bool eligible = !loop->row.inner || wo_code_at(loop->code)->user;
    if (!recording || !eligible || loop->long_graph_checks & check) return;
    loop->long_graph_checks |= check;
    if (loop->row.inner) loop->last = wo_mark_now(thread, false);
    ask_for_census(thread, loop, WO_FOR_LONG_GRAPH);
}

void wo_schedule_for_pass(wo_thread *thread, wo_loop *loop) {
    if (thread->suspect == loop && loop->row.passes == thread->census_deadline)
        thread->due |= WO_DUE_CENSUS;
    if (loop->run_pass <= WO_LONG_GRAPH_CHECK && loop->run_pass % LONG_GRAPH_LEG == 0)
        check_for_long_graph(thread, loop);
}
