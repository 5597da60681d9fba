#include "analysis/oom.h"
#include "analysis/thresholds.h"
#include "engine/blame.h"
#include "engine/rules/rules.h"

static int64_t known_size(int64_t bytes) { return WO_MIN(WO_MAX(bytes, 0), WO_OOM_LARGEST); }

/* What the allocator said, with the most that tensors could have had there. */
static wo_oom_figures figures_of(const wo_recorded *process, const wo_oom_row *error) {
    wo_oom_place place = error->device ? WO_OOM_ON_GPU : WO_OOM_ON_HOST;
    wo_oom_figures figures = wo_oom_unknown(error->outside ? WO_OOM_IN_DRIVER : place);
    if (!error->outside) figures.requested = known_size(error->requested);
    figures.private_pools = known_size(error->private_pools);
    figures.allocated = known_size(known_size(error->allocated) + figures.private_pools);
    if (error->device) figures.reserved = known_size(error->reserved);
    if (error->allowed) figures.allowed = known_size(error->allowed);
    if (error->capped) {
        figures.capacity = known_size(process->row.limit);
        if (error->allowed) figures.free = known_size(figures.capacity - figures.reserved);
    } else if (!error->device) {
        figures.capacity = known_size(error->free + error->allocated);
    } else if (error->capacity) {
        figures.capacity = known_size(error->capacity);
        figures.free = known_size(error->free);
        if (error->process_bytes) figures.process = known_size(error->process_bytes);
    }
    return figures;
}

/* The finding whose growth fills the most, if that is much of what was allocated. */
static const wo_finding *growth_behind(const wo_findings *findings, const wo_oom_row *error) {
    const wo_finding *best = NULL;
    double most = WO_OOM_GROWTH_SHARE * ((double)error->allocated + (double)error->private_pools);
    WO_EACH (finding, *findings) {
        if (!finding->loop || finding->kind == WO_SETTLED_DOWN) continue;
        /* PyTorch gives up the caches of streams before it fails, but not the pools of graphs. */
        double pools = finding->kind == WO_STREAM_CACHES ? 0 : finding->reserve_rate;
        double grown = (finding->tensor_rate + finding->working_rate + pools) *
                       (double)finding->loop->iterations;
        if (grown <= 0 || grown < most || (best && wo_is_note(finding))) continue;
        most = grown;
        best = finding;
    }
    return best;
}

/* A leak large enough to end the job within a few iterations has no trend yet, but the ages of its
 * tensors show it. Otherwise this is just the largest holder. */
static bool name_largest_holder(wo_finding *finding, const wo_oom_row *error) {
    const wo_recording *recording = &finding->process->recording;
    WO_EACH (snapshot, recording->snapshots)
        if (snapshot->reason == WO_FOR_OOM) finding->snapshot = snapshot;
    WO_EACH (holder, recording->holders) {
        if (!finding->snapshot || holder->snapshot != finding->snapshot->id ||
            holder->root >= WO_ROOT_NONE)
            continue;
        double bytes = (double)holder->sum[WO_SUM_TENSOR_BYTES];
        bool grew = holder->tensor_iterations >= WO_OLD_ITERATIONS &&
                    bytes >= WO_OOM_YOUNG_GROWTH_SHARE * (double)error->allocated &&
                    holder->sum[WO_SUM_TRAINING_BYTES] == 0 && finding->loop &&
                    wo_at_least(holder->tensor_iterations, WO_OOM_AGE_SHARE,
                                WO_MIN(finding->snapshot->run_iteration, WO_LONG_GRAPH_ITERATIONS));
        if (grew || !finding->holder) finding->holder = holder;
        if (!grew) continue;
        finding->tensor_rate = bytes / (double)holder->tensor_iterations;
        wo_blame_holder(finding, holder);
        return true;
    }
    return false;
}

static bool has_cause(const wo_oom_verdict *verdict, wo_oom_cause cause) {
    for (size_t i = 0; i < verdict->cause_count; i++)
        if (verdict->causes[i] == cause) return true;
    return false;
}

/* The device had room, and something else refused. */
static bool was_refused(const wo_oom_verdict *verdict) {
    return has_cause(verdict, WO_OOM_FRACTION) || has_cause(verdict, WO_OOM_REFUSED);
}

/* The driver's figures may be missing, or may show room because the program set a cap of its own.
 * Then all that is known is that the request did not fit beside what was reserved. */
static wo_oom_verdict judge(wo_oom_figures figures) {
    wo_oom_verdict verdict = wo_oom_judge(&figures);
    if (figures.place == WO_OOM_IN_DRIVER || (figures.capacity > 0 && !was_refused(&verdict)))
        return verdict;
    bool met_cap = figures.allowed >= 0 && was_refused(&verdict);
    figures.capacity = known_size(WO_MAX(figures.reserved, 0) + figures.requested);
    figures.free = figures.process = figures.allowed = WO_OOM_UNKNOWN;
    verdict = wo_oom_judge(&figures);
    if (met_cap) verdict.causes[verdict.cause_count++] = WO_OOM_FRACTION;
    return verdict;
}

/* The likeliest of the causes that this report tells apart, or NULL. */
static const char *cause_name(const wo_oom_verdict *verdict) {
    static const char *const names[WO_OOM_CAUSES] = {
        [WO_OOM_BAD_SIZE] = "absurd-request",
        [WO_OOM_OVER_CAPACITY] = "absurd-request",
        [WO_OOM_GROWTH] = "growth",
        [WO_OOM_FRACTION] = "fraction",
        [WO_OOM_OTHER_PROCESSES] = "other-process",
        [WO_OOM_PRIVATE_POOLS] = "private-pools",
        [WO_OOM_FRAGMENTATION] = "fragmentation",
        [WO_OOM_OUTSIDE] = "outside-allocator",
    };
    for (size_t i = 0; i < verdict->cause_count; i++)
        if (names[verdict->causes[i]]) return names[verdict->causes[i]];
    return NULL;
}

/* Whether the error came while a model was being built, loaded or moved. That grows layer by layer,
 * but by design. A loop that runs each model that it makes, and keeps it, is another matter. */
static bool was_making_weights(const wo_finding *request, const wo_oom_row *error) {
    const wo_device_row *device = wo_find_device(request->process, error->device);
    const wo_site_row *site = request->blame_site;
    int64_t weights = 0;
    WO_EACH (share, request->process->recording.shares)
        if (share->device == error->device && share->part == WO_PART_PARAMETERS)
            weights = known_size(weights + known_size(share->bytes));
    if (!device || !site || !weights || site->flags & (WO_SITE_FORWARD | WO_SITE_OPTIMIZER) ||
        !wo_at_least(weights, WO_OOM_WEIGHTS_SHARE, WO_MAX(device->peak, error->allocated)) ||
        (error->work && request->loop && wo_runs_model(request->loop)))
        return false;
    bool line_makes_weights = site->high > known_size(device->peak) - weights;
    bool is_last_straw = !wo_at_least(error->requested, WO_OOM_LARGE_SHARE, weights);
    return line_makes_weights || (!error->work && is_last_straw);
}

static bool do_holders_matter(const wo_oom_verdict *verdict) {
    wo_oom_cause first = verdict->causes[0];
    return !verdict->crowded_out && first != WO_OOM_BAD_SIZE && first != WO_OOM_OVER_CAPACITY &&
           first != WO_OOM_PRIVATE_POOLS && first != WO_OOM_OUTSIDE;
}

void wo_find_out_of_memory(const wo_recorded *process, wo_findings *findings) {
    if (!process->recording.ooms.len) return;
    const wo_oom_row *error = &process->recording.ooms.at[0];
    wo_finding request = {.process = process, .loop = wo_find_loop(process, error->loop)};
    wo_blame_site(&request, wo_find_site(process, error->site), "requested");
    bool making_weights = was_making_weights(&request, error);
    const wo_finding *growth = making_weights ? NULL : growth_behind(findings, error);
    wo_finding held = growth ? *growth : request;
    wo_oom_figures figures = figures_of(process, error);
    figures.grew = growth || (!making_weights && name_largest_holder(&held, error));

    wo_oom_verdict verdict = judge(figures);
    wo_finding finding = do_holders_matter(&verdict) ? held : request;
    finding.kind = WO_OUT_OF_MEMORY;
    finding.cause = cause_name(&verdict);
    if (!finding.cause) finding.cause = making_weights ? "model-too-large" : "step-too-large";
    WO_PUSH(*findings, finding);
}
