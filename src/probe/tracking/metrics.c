#include "probe/tracking/metrics.h"

#include "analysis/thresholds.h"
#include "base/map.h"
#include "probe/tracking/schedule.h"

static void measure(wo_thread *thread, wo_loop *loop, int metric, long level, long quantum) {
    wo_trend *trend = &loop->metrics->trends[metric];
    int64_t before = wo_trend_height(trend);
    wo_trend_add(trend, loop->row.iterations, level, quantum);
    if (wo_trend_height(trend) > before) wo_schedule_for_mark(thread, loop, metric);
}

void wo_loop_measure(wo_thread *thread, wo_loop *loop, int metric, long level, long quantum) {
    if (!loop->metrics || !wo_try_lock(&loop->lock)) return;
    measure(thread, loop, metric, level, quantum);
    wo_release(&loop->lock);
}

static void start_run(wo_thread *thread, wo_loop *loop, int level, wo_loop *outer) {
    if (!loop->row.runs++) {
        loop->steps_at_start = WO_LOAD(wo_probe.steps);
        loop->parameters_at_start = WO_LOAD(wo_probe.parameters_made);
    }
    loop->shared = false;
    loop->run_iteration = 0;
    loop->run_start = loop->last = wo_read_clocks(thread, !loop->row.inner);
    if (loop->row.runs == 1) loop->first_start = loop->last;
    loop->row.site = thread->levels[level].site;
    loop->row.outer = outer ? outer->row.id : 0;
    if (loop->row.inner && loop->row.runs > 1) return;
    wo_loop *parent = outer ? outer : wo_loop_around_frame(thread, level);
    loop->parent = parent == loop ? NULL : parent;
    loop->row.parent = loop->parent ? loop->parent->row.id : 0;
}

/* The loops around this one are still in their iterations, and share what it reached. */
static void collect_high(wo_loop *loop, long held) {
    long high = WO_LOAD(wo_probe.ledger.window_high);
    WO_STORE(wo_probe.ledger.window_high, held);
    for (int hops = 0; loop && hops < 16; hops++, loop = loop->parent)
        loop->iteration_high = WO_MAX(loop->iteration_high, high);
}

/* A cache that grows for any other reason is given back when memory runs short, and is no leak. */
static void measure_reserve(wo_thread *thread, wo_loop *loop) {
    long made = WO_LOAD(wo_probe.streams.count) + WO_LOAD(wo_probe.cuda_graphs.count);
    if (made == loop->pools_made) return;
    loop->pools_made = made;
    measure(thread, loop, WO_METRIC_RESERVE, wo_ledger_reserved(&wo_probe.ledger),
            WO_RESERVE_QUANTUM);
}

static void measure_iteration(wo_thread *thread, wo_loop *loop) {
    wo_loop_row *row = &loop->row;
    wo_clocks now = wo_read_clocks(thread, true);
    /* What came before a run's first iteration is not known, so that one counts like the others. */
    bool first = loop->run_iteration == 1;
    row->working_iterations += first ? row->working_iterations > 0 : now.work != loop->last.work;
    row->backward_iterations +=
        first ? row->backward_iterations > 0 : now.backwards != loop->last.backwards;
    row->retaining_iterations += now.retains != loop->last.retains;
    if (wo_runs_model(&loop->row)) WO_BUMP(wo_probe.steps, 1);
    row->busy_us += now.us - loop->last.us;
    row->last_tick = now.tick;
    row->forwards = WO_LOAD(wo_probe.forwards);
    row->backwards = WO_LOAD(wo_probe.backwards);
    loop->last = now;
    if (now.us >= WO_LOAD(wo_probe.next_clock_us)) thread->due |= WO_DUE_CLOCK;

    long held = wo_ledger_held(&wo_probe.ledger);
    collect_high(loop, held);
    long working = loop->iteration_high - loop->iteration_start;
    loop->iteration_start = loop->iteration_high = held;
    if (!wo_loop_gets_metrics(loop)) return;
    measure(thread, loop, WO_METRIC_TENSORS, held, WO_TENSOR_QUANTUM);
    long host_quantum =
        WO_MAX(WO_HOST_QUANTUM,
               (long)(WO_HOST_QUANTUM_INTERVALS * (double)wo_samples_interval(&wo_probe.samples)));
    measure(thread, loop, WO_METRIC_HOST, WO_LOAD(wo_probe.samples.bytes), host_quantum);
    measure_reserve(thread, loop);
    /* Threads that overlap by chance would make the height of an iteration mere noise. */
    if (!first && !loop->shared)
        measure(thread, loop, WO_METRIC_WORKING, working, WO_TENSOR_QUANTUM);
    if (!wo_deserves_snapshot(loop)) return;
    thread->loop = loop;
    if (row->iterations < loop->next_slow_iteration) return;
    loop->next_slow_iteration = row->iterations + WO_MAX(WO_SLOW_METRIC_ITERATIONS,
                                                         row->iterations / WO_SLOW_METRIC_DIVISOR);
    thread->due |= WO_DUE_METRICS;
}

void wo_loop_iteration(wo_thread *thread, int level, int index) {
    wo_loop *loop = wo_loop_in_frame(thread, level, index);
    if (!loop || !wo_try_lock(&loop->lock)) return;
    int outer_index = wo_code_at(loop->code)->loops[index].outer;
    wo_loop *outer = outer_index < 0 ? NULL : wo_loop_in_frame(thread, level, outer_index);
    uint64_t key = (uint64_t)thread->levels[level].activation << 32;
    key |= outer ? (uint32_t)(outer->row.iterations + outer->row.runs) : 0;
    key = wo_hash_pair(key, thread->number);
    uint64_t *own_key = &loop->run_keys[thread->number % WO_RUNS_AT_ONCE];
    if (key != *own_key)
        start_run(thread, loop, level, outer);
    else
        loop->shared |= loop->last_thread != thread->number;
    *own_key = key;
    loop->last_thread = thread->number;
    loop->row.iterations++;
    loop->run_iteration++;
    loop->row.longest_run = WO_MAX(loop->row.longest_run, loop->run_iteration + 1);
    if (!loop->row.inner) {
        loop->runs_user_code |= wo_site_at(thread->site)->user_depth > level;
        measure_iteration(thread, loop);
    }
    wo_schedule_for_iteration(thread, loop);
    wo_release(&loop->lock);
}
