#include "analysis/thresholds.h"
#include "engine/blame.h"
#include "engine/rules.h"

/* The most that tensors could have had there, or 0 if that is unknown. */
static double capacity_of(const wo_recorded *process, const wo_oom_row *error) {
    if (error->capped) return (double)process->row.limit;
    return error->device ? (double)error->capacity : (double)error->free + (double)error->allocated;
}

/* The finding whose growth fills the most, if that is much of what was allocated. */
static const wo_finding *growth_behind(const wo_findings *findings, const wo_oom_row *error) {
    const wo_finding *best = NULL;
    double most = WO_OOM_GROWTH_SHARE * (double)error->allocated;
    WO_EACH (finding, *findings) {
        if (!finding->loop || finding->kind == WO_SETTLED_DOWN) continue;
        double grown =
            (finding->tensor_rate + finding->working_rate) * (double)finding->loop->passes;
        if (grown < most || (best && wo_is_note(finding))) continue;
        most = grown;
        best = finding;
    }
    return best;
}

/* A leak large enough to end the job within a few passes has no trend yet, but the ages of its
 * tensors show it. Otherwise this is just the largest holder. */
static bool name_largest_holder(wo_finding *finding, const wo_oom_row *error) {
    const wo_recording *recording = &finding->process->recording;
    WO_EACH (census, recording->censuses)
        if (census->reason == WO_FOR_OOM) finding->census = census;
    WO_EACH (holder, recording->holders) {
        if (!finding->census || holder->census != finding->census->id ||
            holder->root >= WO_ROOT_NONE)
            continue;
        double bytes = (double)holder->sum[WO_SUM_TENSOR_BYTES];
        bool grew =
            holder->tensor_passes >= 3 &&
            bytes >= 2 * WO_OOM_GROWTH_SHARE * (double)error->allocated &&
            holder->sum[WO_SUM_TRAINING_BYTES] == 0 && finding->loop &&
            4 * holder->tensor_passes >= WO_MIN(finding->census->run_pass, WO_LONG_GRAPH_PASSES);
        if (grew || !finding->holder) finding->holder = holder;
        if (!grew) continue;
        finding->tensor_rate = bytes / (double)holder->tensor_passes;
        wo_blame_holder(finding, holder);
        return true;
    }
    return false;
}

static const char *cause_without_growth(const wo_oom_row *error, double others) {
    double unused = (double)error->reserved - (double)error->allocated;
    if (others > 0) return "other-process";
    if (unused >= (double)error->requested &&
        unused >= WO_OOM_FRAGMENT_SHARE * (double)error->reserved)
        return "fragmentation";
    return "step-too-large";
}

/* What other processes had of the card, if that is what made the difference; else 0. */
static double taken_by_others(const wo_oom_row *error) {
    if (error->capped || !error->capacity) return 0;
    /* Without the driver's figure for this process, allow generously for its context. */
    double own = error->process_bytes ? (double)error->process_bytes
                                      : (double)error->reserved + 1024 * WO_MIB;
    double others = (double)error->capacity - (double)error->free - own;
    bool decisive = others + (double)error->free >= (double)error->requested &&
                    others >= WO_OOM_OTHERS_SHARE * (double)error->capacity;
    return decisive ? others : 0;
}

void wo_find_out_of_memory(const wo_recorded *process, wo_findings *findings) {
    if (!process->recording.ooms.len) return;
    const wo_oom_row *error = &process->recording.ooms.at[0];
    wo_finding finding = {
        .kind = WO_OUT_OF_MEMORY, .process = process, .loop = wo_find_loop(process, error->loop)};
    const wo_site_row *site = wo_find_site(process, error->site);
    double capacity = capacity_of(process, error), others = taken_by_others(error);
    const wo_finding *growth = growth_behind(findings, error);
    wo_blame_site(&finding, site, "requested");
    if (capacity > 0 && (double)error->requested > capacity) {
        finding.cause = "absurd-request";
    } else if (others > (double)error->allocated) {
        finding.cause = "other-process";
    } else if (growth) {
        finding = *growth;
        finding.kind = WO_OUT_OF_MEMORY;
        finding.cause = "growth";
    } else {
        finding.cause =
            name_largest_holder(&finding, error) ? "growth" : cause_without_growth(error, others);
    }
    WO_PUSH(*findings, finding);
}
