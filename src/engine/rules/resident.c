/* Resident memory that grows by far more than what is alive. Small blocks that stay, between large
 * ones that go, leave gaps that malloc can neither use again nor return. */
#include "analysis/thresholds.h"
#include "engine/blame.h"
#include "engine/rules/rules.h"

static double difference(int64_t now, int64_t before) { return (double)now - (double)before; }

static bool is_many_steps_worth(double bytes, double least, const wo_resident_row *row) {
    return bytes >= least && bytes >= WO_IDLE_RATIO * (double)row->working;
}

static bool compiles_all_along(const wo_resident_row *row) {
    return row->kernels >= WO_MANY_KERNELS &&
           wo_at_least(row->kernel_iteration, WO_LATE_SHARE, row->iteration);
}

/* The cache has a limit, so no trend is asked for: it counts by what it has come to cost. */
static bool find_kernel_cache(const wo_resident_row *row, double kept, wo_finding *finding) {
    double cost = difference(row->resident, row->resident_at_start) - kept -
                  difference(row->tensors, row->tensors_at_start);
    cost = WO_MIN(cost, (double)row->idle + WO_KERNEL_BYTES * (double)row->kernels);
    if (!compiles_all_along(row) || !is_many_steps_worth(cost, WO_KERNEL_CACHE_BYTES, row))
        return false;
    finding->kind = WO_KERNEL_CACHE;
    finding->host_rate = cost / (double)WO_MAX(row->iteration, 1);
    wo_blame_site(finding, wo_find_site(finding->process, row->kernel_site), "made");
    return true;
}

/* What pins the gaps comes from malloc too, as a tensor's or an array's memory does. */
static const wo_holder_row *holder_of_pins(const wo_recorded *process,
                                           const wo_heap_snapshot_row *snapshot) {
    const wo_holder_row *best = NULL;
    WO_EACH (holder, process->recording.holders)
        if (snapshot && holder->snapshot == snapshot->id && holder->root == WO_ROOT_VARIABLE &&
            holder->flags & WO_HOLDER_MULTIPLIES && holder->storages > (best ? best->storages : 0))
            best = holder;
    return best;
}

static bool find_fragments(const wo_resident_row *row, wo_finding *finding) {
    const wo_recorded *process = finding->process;
    double rate = wo_loop_verdict(process, finding->loop, WO_METRIC_IDLE).rate;
    if (rate <= 0 || !is_many_steps_worth((double)row->idle, WO_IDLE_BYTES, row) ||
        (double)row->idle < WO_IDLE_RATIO * difference(row->live, row->live_at_start))
        return false;
    finding->kind = WO_MALLOC_FRAGMENTS;
    finding->host_rate = rate;
    finding->snapshot = wo_last_comparison(process, finding->loop);
    finding->holder = holder_of_pins(process, finding->snapshot);
    if (finding->holder) wo_blame_holder(finding, finding->holder);
    if (finding->blame.file) return true;
    finding->blame = wo_loop_place(process, finding->loop);
    finding->evidence = "loop";
    return true;
}

/* The host memory that the loop keeps on purpose. */
static double kept_by_notes(const wo_findings *findings, const wo_loop_row *loop) {
    double rate = 0;
    WO_EACH (note, *findings)
        if (note->loop == loop && note->holder && note->holder->root != WO_ROOT_NONE)
            rate += note->host_rate;
    return rate * (double)loop->iterations;
}

static void add_in_place_of_notes(wo_findings *findings, const wo_finding *cause) {
    size_t kept = 0;
    WO_EACH (note, *findings)
        if (note->kind != WO_LIBRARY_CACHE && !wo_same_holder(note->holder, cause->holder))
            findings->at[kept++] = *note;
    findings->len = kept;
    WO_PUSH(*findings, *cause);
}

void wo_find_resident_growth(const wo_recorded *process, wo_findings *findings) {
    /* Any leak leaves gaps, and is to be mended first. */
    WO_EACH (other, *findings)
        if (!wo_is_note(other)) return;
    wo_finding best = {0};
    WO_EACH (row, process->recording.residents) {
        wo_finding finding = {
            .process = process, .loop = wo_find_loop(process, row->loop), .resident = row};
        if (!finding.loop || wo_is_set_up(process, finding.loop) ||
            (best.loop && best.loop->iterations >= finding.loop->iterations))
            continue;
        if (find_kernel_cache(row, kept_by_notes(findings, finding.loop), &finding) ||
            find_fragments(row, &finding))
            best = finding;
    }
    if (best.loop) add_in_place_of_notes(findings, &best);
}
