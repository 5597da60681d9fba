#include "analysis/thresholds.h"
#include "engine/blame.h"
#include "engine/rules/rules.h"

/* Two are enough if they are what a short loop gains. */
static bool is_left_by_each_fold(const wo_recorded *process, const wo_heap_snapshot_row *snapshot,
                                 const wo_holder_row *holder) {
    const wo_loop_row *loop = wo_find_loop(process, snapshot->loop);
    if (!loop || holder->count < 2 || holder->tensor_iterations < 2) return false;
    wo_verdict verdict = wo_loop_verdict(process, loop, WO_METRIC_TENSORS);
    return verdict.course == WO_RISING && (double)holder->sum[WO_SUM_TENSOR_BYTES] >= verdict.rate;
}

/* No trend is asked for: the collector may free a heap of these now and then, and each time they
 * have still piled up first. */
static void judge_cycle(const wo_recorded *process, const wo_heap_snapshot_row *snapshot,
                        const wo_holder_row *holder, wo_findings *findings) {
    const int64_t *sum = holder->sum;
    bool stuck = holder->root == WO_ROOT_STUCK_CYCLE;
    double iterations =
        (double)WO_MAX(holder->tensor_iterations, stuck ? holder->graph_iterations : 0);
    double bulk = (double)sum[WO_SUM_TENSOR_BYTES] + (double)sum[WO_SUM_ARRAY_BYTES];
    if (iterations < WO_CYCLE_ITERATIONS && !is_left_by_each_fold(process, snapshot, holder))
        return;
    bool mostly_objects =
        !wo_at_least(sum[WO_SUM_ARRAY_BYTES], WO_STORAGE_SHARE, sum[WO_SUM_HOST_BYTES]) &&
        sum[WO_SUM_TENSOR_BYTES] < sum[WO_SUM_ARRAY_BYTES];
    if (!stuck && (bulk < WO_LATE_CYCLE_RATE * iterations || mostly_objects)) return;
    wo_finding finding = wo_finding_for(process, snapshot, holder);
    finding.kind = stuck ? WO_CYCLE_STUCK : WO_CYCLE_LATE;
    if (!stuck || wo_rate(&finding) <= 0) {
        finding.loop = wo_find_loop(process, snapshot->loop);
        /* Each whole model is one fold's, however unevenly its tensors fall into iterations. */
        if (sum[WO_SUM_PARAMETERS] && holder->count > 0 && iterations == (double)holder->count + 1)
            iterations--;
        finding.tensor_rate = (double)sum[WO_SUM_TENSOR_BYTES] / iterations;
        finding.host_rate = (double)sum[WO_SUM_HOST_BYTES] / iterations;
    }
    WO_PUSH(*findings, finding);
}

void wo_find_cycles(const wo_recorded *process, wo_findings *findings) {
    WO_EACH (holder, process->recording.holders) {
        if (holder->root != WO_ROOT_STUCK_CYCLE && holder->root != WO_ROOT_LATE_CYCLE) continue;
        const wo_heap_snapshot_row *snapshot = wo_find_heap_snapshot(process, holder->snapshot);
        if (snapshot && snapshot->reason < WO_FOR_OOM)
            judge_cycle(process, snapshot, holder, findings);
    }
}
