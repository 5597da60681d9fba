#include "probe/trace/loops.h"

#include "analysis/thresholds.h"

enum {
    MOST_LOOPS = 2048,
    MOST_MEASURED_LOOPS = 256,
    MOST_RESUMPTIONS = 3,
    EARLY_PASSES = 6,
    SHORT_RUN = 64,

    LONG_GRAPH_LEG = WO_LONG_GRAPH_CHECK / 3,
};

static wo_loop loops[MOST_LOOPS];
static wo_counter loop_count, measured_count;
static wo_counter steps; /* passes of loops that run a model, on any thread */

wo_loop *wo_loop_at(long id) { return &loops[id - 1]; }

long wo_loop_count(void) { return loop_count; }

static wo_loop *record_for(uint32_t site_id, int index, bool inner) {
    const wo_site *site = wo_site_at(site_id);
    wo_code_loop *entry = &wo_code_at(site->code)->loops[index];
    if (entry->records[inner]) return entry->records[inner];
    wo_acquire(&wo_tables_lock);
    if (!entry->records[inner] && loop_count < MOST_LOOPS) {
        wo_loop *loop = &loops[loop_count];
        loop->range = entry->range;
        loop->code = site->code;
        loop->row = (wo_loop_row){.id = loop_count + 1,
                                  .site = site_id,
                                  .line = entry->range.line,
                                  .last_line = entry->range.last_line,
                                  .inner = inner};
        loop_count++;
        entry->records[inner] = loop;
    }
    wo_release(&wo_tables_lock);
    return entry->records[inner];
}

wo_loop *wo_loop_at_site(uint32_t site_id) {
    const wo_site *site = wo_site_at(site_id);
    const wo_code *code = wo_code_at(site->code);
    if (!code->searched) return NULL;
    int index = wo_code_loop_around(code, site->offset, site->offset);
    /* A handler's instructions lie apart from the loop, but its lines lie inside. */
    for (int i = 0; site->offset >= code->handlers && i < code->loop_count; i++)
        if (code->loops[i].range.line <= site->line) index = i;
    for (; index >= 0; index = code->loops[index].outer) {
        wo_loop *loop = code->loops[index].records[(site->flags & WO_INNER_FLAGS) != 0];
        if (loop) return loop;
    }
    return NULL;
}

static wo_loop *record_at(const wo_thread *thread, int level, int index) {
    uint32_t site = thread->levels[level].site;
    return record_for(site, index, wo_site_at(site)->flags & WO_INNER_FLAGS);
}

static wo_loop *enclosing_loop(const wo_thread *thread, int level) {
    while (level--) {
        const wo_level *frame = &thread->levels[level];
        const wo_code *code = wo_code_at(wo_site_at(frame->site)->code);
        int offset = frame->loop_offset;
        int index = code->searched ? wo_code_loop_around(code, offset, offset) : -1;
        if (index >= 0) return record_at(thread, level, index);
    }
    return NULL;
}

static bool runs_a_model(const wo_loop *loop) {
    return 4 * loop->row.working_passes >= loop->row.passes && loop->row.working_passes;
}

wo_loop *wo_step_at_site(uint32_t site) {
    wo_loop *step = NULL;
    for (; site && !(step && runs_a_model(step)); site = wo_site_at(site)->parent) {
        wo_loop *loop = wo_loop_at_site(site);
        if (loop && !loop->row.inner && loop->row.passes) step = loop;
    }
    return step;
}

/* A census is for a loop that a person would call the step, not for each small one within it. */
static bool deserves_census(const wo_loop *loop) {
    if (runs_a_model(loop)) return !loop->parent || loop->row.passes >= 3 * loop->row.runs;
    if (!loop->runs_user_code || WO_LOAD(steps) != loop->steps_at_start) return false;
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
                                       loop->gauges->census_height[WO_GAUGE_WORKING] + 2;
    thread->census_deadline = widening ? loop->row.passes + 2 : 0;
    if (!widening) thread->due |= WO_DUE_CENSUS;
}

/* After a long pause, growth is a new matter, unless another gauge was rising all along. */
static bool starts_afresh(const wo_loop *loop, int gauge) {
    const wo_gauges *gauges = loop->gauges;
    for (int other = 0; other < WO_GAUGES; other++)
        if (wo_trend_height(&gauges->trends[other]) > gauges->census_height[other] + 2 &&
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

/* A short inner loop that builds a graph is most likely a recurrent model's forward pass. If its
 * graph stays, the next run shows that. */
static bool is_unrolling(const wo_loop *loop) {
    bool builds_graph =
        !loop->row.backward_passes && loop->last.sequence != loop->run_start.sequence;
    bool may_be_freed = loop->row.runs == 1 || loop->gauges->trends[WO_GAUGE_TENSORS].falls;
    return loop->parent && builds_graph && may_be_freed && loop->run_pass < SHORT_RUN;
}

static void measure(wo_thread *thread, wo_loop *loop, int gauge, long level, long quantum) {
    wo_trend *trend = &loop->gauges->trends[gauge];
    int64_t before = wo_trend_height(trend);
    wo_trend_add(trend, loop->row.passes, level, quantum);
    int64_t height = wo_trend_height(trend);
    if (height <= before || thread->suspect) return;
    if (wo_trend_resumed(trend) && starts_afresh(loop, gauge)) {
        loop->resumptions++;
        loop->censuses = 0;
        loop->gauges->census_height[gauge] = height;
    }
    long first = runs_a_model(loop) || gauge >= WO_GAUGE_PRIVATE ? WO_FIRST_CENSUS_STAIRS
                                                                 : WO_FIRST_IDLE_CENSUS_STAIRS;
    long gap = loop->censuses ? loop->census_gap : first;
    /* Caches and garbage lift host memory by a few stairs in any program. */
    if (gauge == WO_GAUGE_HOST) gap += loop->censuses ? 0 : WO_HOST_EXTRA_STAIRS;
    if (height >= loop->gauges->census_height[gauge] + gap && wo_trend_is_brisk(trend) &&
        is_well_under_way(loop) && !is_unrolling(loop) && deserves_census(loop))
        ask_for_census(thread, loop, WO_FOR_GROWTH);
}

void wo_loop_measure(wo_thread *thread, wo_loop *loop, int gauge, long level, long quantum) {
    if (!loop->gauges || !wo_try_lock(&loop->lock)) return;
    measure(thread, loop, gauge, level, quantum);
    wo_release(&loop->lock);
}

/* Censuses come at 4, 7, 14 and 28 stairs, and from then on four times as far apart each time. */
void wo_loop_had_census(wo_loop *loop) {
    if (!loop->gauges) return;
    for (int gauge = 0; gauge < WO_GAUGES; gauge++)
        loop->gauges->census_height[gauge] = wo_trend_height(&loop->gauges->trends[gauge]);
    loop->censuses++;
    if (!runs_a_model(loop))
        loop->census_gap = loop->censuses == 1 ? WO_FIRST_IDLE_CENSUS_STAIRS : 8 * loop->census_gap;
    else if (loop->censuses <= 2)
        loop->census_gap = WO_GROWTH_STAIRS - (loop->censuses == 1 ? WO_FIRST_CENSUS_STAIRS : 0);
    else
        loop->census_gap *= loop->censuses == 3 ? 2 : 4;
}

static wo_mark mark_now(const wo_thread *thread, bool timed) {
    return (wo_mark){thread->work,
                     thread->backwards,
                     thread->retains,
                     WO_LOAD(wo_probe.ledger.tick),
                     timed ? wo_now_us() : 0,
                     wo_sequence()};
}

/* One graph may span a run and be freed after it, which no trend shows as growth. */
static void check_for_long_graph(wo_thread *thread, wo_loop *loop) {
    long tensors = wo_ledger_held(&wo_probe.ledger), host = WO_LOAD(wo_probe.samples.bytes);
    bool rose = tensors - loop->leg_tensors >= 4L * WO_TENSOR_QUANTUM ||
                host - loop->leg_host >= WO_HOST_QUANTUM;
    loop->rose_on_each_leg = loop->run_pass == LONG_GRAPH_LEG || (loop->rose_on_each_leg && rose);
    loop->leg_tensors = tensors;
    loop->leg_host = host;
    if (loop->run_pass < WO_LONG_GRAPH_CHECK || !loop->rose_on_each_leg) return;
    /* Once with backward() in the loop and once without: one loop may train and validate. */
    unsigned check = 1U << (thread->backwards != loop->run_start.backwards);

    bool recording = wo_sequence() - loop->run_start.sequence >= WO_LONG_GRAPH_CHECK / 2;
    bool eligible = !loop->row.inner || wo_code_at(loop->code)->user;
    if (!recording || !eligible || loop->long_graph_checks & check) return;
    loop->long_graph_checks |= check;
    if (loop->row.inner) loop->last = mark_now(thread, false);
    ask_for_census(thread, loop, WO_FOR_LONG_GRAPH);
}

static void start_run(wo_thread *thread, wo_loop *loop, int level, wo_loop *outer) {
    if (!loop->row.runs++) loop->steps_at_start = WO_LOAD(steps);
    loop->run_pass = 0;
    loop->run_start = loop->last = mark_now(thread, !loop->row.inner);
    if (loop->row.runs == 1) loop->life_start = loop->last;
    loop->row.site = thread->levels[level].site;
    loop->row.outer = outer ? outer->row.id : 0;
    if (loop->row.inner && loop->row.runs > 1) return;
    wo_loop *parent = outer ? outer : enclosing_loop(thread, level);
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
    wo_mark now = mark_now(thread, true);
    /* What came before a run's first pass is not known, so that one counts like the others. */
    bool first = loop->run_pass == 1;
    row->working_passes += first ? row->working_passes > 0 : now.work != loop->last.work;
    row->backward_passes +=
        first ? row->backward_passes > 0 : now.backwards != loop->last.backwards;
    row->retaining_passes += now.retains != loop->last.retains;
    if (runs_a_model(loop)) WO_BUMP(steps, 1);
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
    if (!loop->gauges && WO_ADD(measured_count, 1) <= MOST_MEASURED_LOOPS)
        loop->gauges = calloc(1, sizeof(wo_gauges));
    if (!loop->gauges) return;
    measure(thread, loop, WO_GAUGE_TENSORS, held, WO_TENSOR_QUANTUM);
    long host_quantum = WO_MAX(WO_HOST_QUANTUM, 5 * wo_samples_interval(&wo_probe.samples) / 2);
    measure(thread, loop, WO_GAUGE_HOST, WO_LOAD(wo_probe.samples.bytes), host_quantum);
    if (!first) measure(thread, loop, WO_GAUGE_WORKING, working, WO_TENSOR_QUANTUM);
    if (thread->suspect == loop && row->passes == thread->census_deadline)
        thread->due |= WO_DUE_CENSUS;
    if (!deserves_census(loop)) return;
    thread->loop = loop;
    if (row->passes < loop->next_slow_pass) return;
    loop->next_slow_pass = row->passes + WO_MAX(4, row->passes / 10);
    thread->due |= WO_DUE_GAUGES;
}

void wo_loop_pass(wo_thread *thread, int level, int index) {
    wo_loop *loop = record_at(thread, level, index);
    if (!loop || !wo_try_lock(&loop->lock)) return;
    int outer_index = wo_code_at(loop->code)->loops[index].outer;
    wo_loop *outer = outer_index < 0 ? NULL : record_at(thread, level, outer_index);
    uint64_t key = (uint64_t)thread->levels[level].activation << 32;
    key |= outer ? (uint32_t)(outer->row.passes + outer->row.runs) : 0;
    if (key != loop->run_key) start_run(thread, loop, level, outer);
    loop->run_key = key;
    loop->row.passes++;
    loop->run_pass++;
    loop->row.longest_run = WO_MAX(loop->row.longest_run, loop->run_pass + 1);
    if (!loop->row.inner) {
        loop->runs_user_code |= wo_site_at(thread->site)->user_depth > level;
        measure_pass(thread, loop);
    }
    if (loop->run_pass <= WO_LONG_GRAPH_CHECK && loop->run_pass % LONG_GRAPH_LEG == 0)
        check_for_long_graph(thread, loop);
    wo_release(&loop->lock);
}

void wo_loops_clear(void) {
    measured_count = 0;
    for (wo_loop *loop = loops; loop < loops + loop_count; loop++) {
        wo_loop_row row = loop->row;
        free(loop->gauges);
        *loop = (wo_loop){.range = loop->range, .code = loop->code};
        loop->row = (wo_loop_row){.id = row.id,
                                  .site = row.site,
                                  .line = row.line,
                                  .last_line = row.last_line,
                                  .inner = row.inner};
    }
}
