#include "engine/rules/piles.h"

#include "engine/blame.h"

#define WO_WAITERS_AN_ITERATION 0.5
#define WO_MOST_WORKERS 128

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

/* A thread for each epoch is started from within the step's own `for`, which asks for a batch. */
static void count_in_starting_loop(wo_finding *finding) {
    const wo_holder_row *holder = finding->holder;
    double size = (double)holder->sum[WO_SUM_TENSOR_BYTES] + (double)holder->sum[WO_SUM_HOST_BYTES];
    double each = size / (double)WO_MAX(holder->waiters, 1);
    for (int hops = 0;
         hops < WO_MOST_HOPS && finding->loop && wo_rate(finding) < WO_WAITERS_AN_ITERATION * each;
         hops++)
        count_in(finding, wo_find_loop(finding->process, finding->loop->parent));
}

void wo_blame_waiters(wo_finding *finding) {
    const wo_recorded *process = finding->process;
    const wo_holder_row *holder = finding->holder;
    const wo_site_row *site = holder->flags & WO_HOLDER_THREADS
                                  ? wo_find_site(process, holder->started_site)
                                  : wo_watched_site(process, holder);
    if (has_users_frame(process, site)) {
        wo_blame_site(finding, site, "watched");
        count_in(finding, wo_step_around(process, site));
    } else {
        wo_blame_site(finding, wo_find_site(process, holder->made_site), "made");
        finding->blame = wo_waiting_place(process, holder);
        finding->evidence = "watched";
    }
    count_in_starting_loop(finding);
}
