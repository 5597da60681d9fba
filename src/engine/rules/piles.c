#include "engine/rules/piles.h"

#include "engine/blame.h"

/* It gains items, and yet its oldest is a newer one at each heap snapshot. */
static bool loses_its_oldest(const wo_finding *finding) {
    const wo_holder_row *later = finding->holder;
    int losses = 0;
    for (const wo_holder_row *row = later; row-- > finding->process->recording.holders.at;) {
        if (!wo_same_holder(row, later) || row->snapshot == later->snapshot) continue;
        if (!row->oldest_birth || row->oldest_birth >= later->oldest_birth) return false;
        if (++losses == WO_RISES_IN_A_ROW - 1) return true;
        later = row;
    }
    return false;
}

bool wo_is_backlog(const wo_finding *finding) {
    int64_t flags = finding->holder->flags;
    return flags & WO_HOLDER_QUEUE || (flags & WO_HOLDER_MULTIPLIES && loses_its_oldest(finding));
}

/* Two threads' speeds vary with the machine's load, so the last few marks say little. */
bool wo_backlog_lasts(const wo_recorded *process, const wo_loop_row *loop,
                      const wo_holder_row *holder) {
    wo_trend trend = wo_loop_trend(process, loop, WO_METRIC_TENSORS);
    if (!(holder->flags & WO_HOLDER_QUEUE) || trend.falls ||
        wo_trend_height(&trend) < WO_BACKLOG_MARKS)
        return false;
    const wo_high_water_mark *first = trend.marks, *top = first + trend.len - 1, *halfway = first;
    while (halfway < top && halfway->iteration < loop->iterations / 2) halfway++;
    double climb = (double)top->level - (double)first->level;
    return (double)top->level - (double)halfway->level >= WO_BACKLOG_LATE_SHARE * climb &&
           (double)holder->gain[WO_SUM_TENSOR_BYTES] >= WO_BACKLOG_GAIN_SHARE * climb;
}

static bool is_on_a_thread(const wo_recorded *process, const wo_loop_row *loop) {
    const wo_site_row *site = wo_find_site(process, loop->site);
    while (site && wo_caller(process, site)) site = wo_caller(process, site);
    return site && wo_same_text(wo_text_of(process, site->function), "_bootstrap");
}

/* The main thread may fill a queue first, and only then start those that read it. A pool's workers
 * are always there. */
bool wo_outruns_a_consumer(const wo_finding *finding) {
    const wo_recorded *process = finding->process;
    return wo_is_backlog(finding) &&
           (loses_its_oldest(finding) || is_on_a_thread(process, finding->loop) ||
            !wo_same_text(wo_text_of(process, finding->holder->owner), "Queue"));
}

bool wo_starts_workers(const wo_loop_row *loop) {
    double starting = (double)loop->last_tick - (double)loop->first_tick;
    return loop->counts && loop->iterations < WO_MOST_WORKERS &&
           (double)loop->working_tick - (double)loop->last_tick > starting;
}

static bool has_users_frame(const wo_recorded *process, const wo_site_row *site) {
    site = wo_user_site(process, site);
    return site && site->flags & WO_SITE_USER;
}

static void count_in(wo_finding *finding, const wo_loop_row *loop) {
    double iterations = loop ? wo_iterations_in(finding->process, finding->snapshot, loop) : 0;
    if (iterations < 1) return;
    const int64_t *gain = finding->holder->gain;
    finding->loop = loop;
    finding->tensor_rate = (double)WO_MAX(gain[WO_SUM_TENSOR_BYTES], 0) / iterations;
    finding->host_rate = (double)WO_MAX(gain[WO_SUM_HOST_BYTES], 0) / iterations;
}

/* The calls of the function that the waiters run, if they made what they hold. */
static const wo_loop_row *own_calls(const wo_finding *finding) {
    const wo_recorded *process = finding->process;
    for (const wo_site_row *site = wo_find_site(process, finding->holder->made_site); site;
         site = wo_caller(process, site))
        WO_EACH (loop, process->recording.loops)
            if (loop->counts && wo_same_text(wo_loop_place(process, loop).function,
                                             wo_text_of(process, site->function)))
                return loop;
    return NULL;
}

/* A thread for each epoch is started from within the step's own `for`, which asks for a batch. The
 * loop around that, or one that only starts threads, may go unseen: their own calls count best. */
static void count_in_starting_loop(wo_finding *finding) {
    const wo_holder_row *holder = finding->holder;
    double size = (double)holder->sum[WO_SUM_TENSOR_BYTES] + (double)holder->sum[WO_SUM_HOST_BYTES];
    double least = WO_WAITERS_AN_ITERATION * size / (double)WO_MAX(holder->waiters, 1);
    if (wo_rate(finding) < least || (finding->loop && !wo_runs_model(finding->loop)))
        count_in(finding, own_calls(finding));
}

void wo_blame_waiters(wo_finding *finding) {
    const wo_recorded *process = finding->process;
    const wo_holder_row *holder = finding->holder;
    const wo_site_row *site = holder->flags & WO_HOLDER_THREADS
                                  ? wo_find_site(process, holder->started_site)
                                  : wo_watched_site(process, holder);
    if (has_users_frame(process, site)) {
        wo_blame_site(finding, site, "watched");
    } else {
        wo_blame_site(finding, wo_find_site(process, holder->made_site), "made");
        finding->blame = wo_waiting_place(process, holder);
        finding->evidence = "watched";
    }
    count_in(finding, wo_step_around(process, finding->blame_site));
    count_in_starting_loop(finding);
}

static wo_finding *threads_of(const wo_findings *findings, const wo_loop_row *loop) {
    WO_EACH (finding, *findings)
        if (finding->kind == WO_THREADS_PILE_UP && finding->loop == loop) return finding;
    return NULL;
}

void wo_charge_threads(wo_findings *findings) {
    for (size_t i = findings->len; i--;) {
        wo_finding *native = &findings->at[i];
        bool is_unheld = native->kind == WO_NATIVE_LEAK && native->holder &&
                         native->holder->root == WO_ROOT_NONE;
        wo_finding *threads = is_unheld ? threads_of(findings, native->loop) : NULL;
        if (!threads) continue;
        threads->host_rate += native->host_rate;
        memmove(native, native + 1, (--findings->len - i) * sizeof *native);
    }
}
