#include "probe/trace/gauges.h"

#include "analysis/thresholds.h"
#include "base/map.h"
#include "probe/trace/schedule.h"

static void measure(wo_thread *thread, wo_loop *loop, int gauge, long level, long quantum) {
    wo_trend *trend = &loop->gauges->trends[gauge];
    int64_t before = wo_trend_height(trend);
    wo_trend_add(trend, loop->row.passes, level, quantum);
    if (wo_trend_height(trend) > before) wo_schedule_for_stair(thread, loop, gauge);
}

void wo_loop_measure(wo_thread *thread, wo_loop *loop, int gauge, long level, long quantum) {
    if (!loop->gauges || !wo_try_lock(&loop->lock)) return;
    measure(thread, loop, gauge, level, quantum);
    wo_release(&loop->lock);
}

static void start_run(wo_thread *thread, wo_loop *loop, int level, wo_loop *outer) {
    if (!loop->row.runs++) {
        loop->steps_at_start = WO_LOAD(wo_probe.steps);
        loop->parameters_at_start = WO_LOAD(wo_probe.parameters_made);
    }
    loop->shared = false;
    loop->run_pass = 0;
    loop->run_start = loop->last = wo_mark_now(thread, !loop->row.inner);
    if (loop->row.runs == 1) loop->life_start = loop->last;
    loop->row.site = thread->levels[level].site;
    loop->row.outer = outer ? outer->row.id : 0;
    if (loop->row.inner && loop->row.runs > 1) return;
    wo_loop *parent = outer ? outer : wo_loop_around_frame(thread, level);
    loop->parent = parent == loop ? NULL : parent;
    loop->row.parent = loop->parent ? loop->parent->row.id : 0;
}

/* The loops around this one are still in their passes, and share what it reached. */
static void collect_high(wo_loop *loop, long held) {
    long high = WO_LOAD(wo_probe.ledger.window_high);
    WO_STORE(wo_probe.ledger.window_high, held);
    for (int hops = 0; loop && hops < 16; hops++, loop = loop->parent)
        loop->pass_high = WO_MAX(loop->pass_high, high);
}

static void measure_pass(wo_thread *thread, wo_loop *loop) {
    wo_loop_row *row = &loop->row;
    wo_mark now = wo_mark_now(thread, true);
    /* What came before a run's first pass is not known, so that one counts like the others. */
    bool first = loop->run_pass == 1;
    row->working_passes += first ? row->working_passes > 0 : now.work != loop->last.work;
    row->backward_passes +=
        first ? row->backward_passes > 0 : now.backwards != loop->last.backwards;
    row->retaining_passes += now.retains != loop->last.retains;
    if (wo_runs_model(&loop->row)) WO_BUMP(wo_probe.steps, 1);
    row->busy_us += now.us - loop->last.us;
    row->last_tick = now.tick;
    row->forwards = WO_LOAD(wo_probe.forwards);
    row->backwards = WO_LOAD(wo_probe.backwards);
    loop->last = now;
    if (now.us >= WO_LOAD(wo_probe.next_clock_us)) thread->due |= WO_DUE_CLOCK;

    long held = wo_ledger_held(&wo_probe.ledger);
    collect_high(loop, held);
    long working = loop->pass_high - loop->pass_start;
    loop->pass_start = loop->pass_high = held;
    if (!wo_loop_gets_gauges(loop)) return;
    measure(thread, loop, WO_GAUGE_TENSORS, held, WO_TENSOR_QUANTUM);
    long host_quantum = WO_MAX(WO_HOST_QUANTUM, 5 * wo_samples_interval(&wo_probe.samples) / 2);
    measure(thread, loop, WO_GAUGE_HOST, WO_LOAD(wo_probe.samples.bytes), host_quantum);
    /* Threads that overlap by chance would make the height of a pass mere noise. */
    if (!first && !loop->shared)
        measure(thread, loop, WO_GAUGE_WORKING, working, WO_TENSOR_QUANTUM);
    if (!wo_deserves_census(loop)) return;
    thread->loop = loop;
    if (row->passes < loop->next_slow_pass) return;
    loop->next_slow_pass = row->passes + WO_MAX(4, row->passes / 10);
    thread->due |= WO_DUE_GAUGES;
}

void wo_loop_pass(wo_thread *thread, int level, int index) {
    wo_loop *loop = wo_loop_in_frame(thread, level, index);
    if (!loop || !wo_try_lock(&loop->lock)) return;
    int outer_index = wo_code_at(loop->code)->loops[index].outer;
    wo_loop *outer = outer_index < 0 ? NULL : wo_loop_in_frame(thread, level, outer_index);
    uint64_t key = (uint64_t)thread->levels[level].activation << 32;
    key |= outer ? (uint32_t)(outer->row.passes + outer->row.runs) : 0;
    key = wo_hash_pair(key, thread->number);
    uint64_t *own_key = &loop->run_keys[thread->number % WO_RUNS_AT_ONCE];
    if (key != *own_key)
        start_run(thread, loop, level, outer);
    else
        loop->shared |= loop->last_thread != thread->number;
    *own_key = key;
    loop->last_thread = thread->number;
    loop->row.passes++;
    loop->run_pass++;
    loop->row.longest_run = WO_MAX(loop->row.longest_run, loop->run_pass + 1);
    if (!loop->row.inner) {
        loop->runs_user_code |= wo_site_at(thread->site)->user_depth > level;
        measure_pass(thread, loop);
    }
    wo_schedule_for_pass(thread, loop);
    wo_release(&loop->lock);
}
