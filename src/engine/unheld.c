#include "analysis/thresholds.h"
#include "engine/blame.h"
#include "engine/rules.h"

typedef struct {
    const wo_recorded *process;
    const wo_loop_row *loop;
    const wo_census_row *census;
    wo_findings *findings;
} inquiry;

/* The census's holder with the most gain in a sum, among those with a root in that range. */
static const wo_holder_row *top_gainer(const inquiry *self, int sum, int first_root, int last_root,
                                       int64_t flags) {
    const wo_holder_row *best = NULL;
    WO_EACH (holder, self->process->recording.holders)
        if (holder->census == self->census->id && holder->root >= first_root &&
            holder->root <= last_root && (holder->flags & flags) == flags &&
            holder->gain[sum] > (best ? best->gain[sum] : 0))
            best = holder;
    return best;
}

static wo_finding *first_finding(const inquiry *self, int most_precedence) {
    WO_EACH (finding, *self->findings)
        if (wo_precedence(finding->kind) <= most_precedence) return finding;
    return NULL;
}

static void find_lost_tensors(const inquiry *self) {
    const wo_holder_row *lost =
        top_gainer(self, WO_SUM_TENSOR_BYTES, WO_ROOT_NONE, WO_ROOT_NONE, 0);
    double gauge = wo_loop_verdict(self->process, self->loop, WO_GAUGE_TENSORS).rate;
    if (!lost || gauge < WO_PLAIN_RATE ||
        (lost->storages < WO_LOST_STORAGES && self->census->complete))
        return;
    double rate = (double)lost->gain[WO_SUM_TENSOR_BYTES] /
                  wo_passes_in(self->process, self->census, self->loop);
    if (rate < WO_LOST_SHARE * gauge || gauge < WO_GAUGE_SHARE * rate) return;
    wo_finding finding = wo_finding_for(self->process, self->census, lost);
    finding.kind = self->census->complete ? WO_NATIVE_LEAK : WO_UNEXPLAINED;
    WO_PUSH(*self->findings, finding);
}

/* The context manager whose __exit__ freed most of the memory in the end. */
static const wo_holder_row *releasing_context(const inquiry *self, const wo_holder_row *native) {
    const wo_recorded *process = self->process;
    const wo_site_row *exit = wo_find_site(process, process->row.release_site);
    if (!exit || !wo_at_least(process->row.released, WO_CONTEXT_RELEASE_SHARE,
                              native->gain[WO_SUM_HOST_BYTES]))
        return NULL;
    WO_EACH (context, process->recording.holders)
        if (context->root == WO_ROOT_CONTEXT && context->store_file == exit->file &&
            context->store_function == exit->function)
            return context;
    return NULL;
}

/* Libraries keep a plan for each shape that they meet, up to a limit of their own. */
static bool shapes_vary(const inquiry *self) {
    double sizes = 0, gain = 0;
    WO_EACH (census, self->process->recording.censuses) {
        if (census->loop != self->loop->id || !census->baseline_tick) continue;
        sizes += (double)census->new_sizes;
        gain += (double)census->host_gain;
    }
    return sizes >= WO_NEW_SHAPES && gain <= sizes * WO_PLAN_BYTES;
}

/* An extension's object may own any amount of memory that only the samples show. */
static void name_native_owner(const inquiry *self, const wo_holder_row *native, double total,
                              wo_finding *finding) {
    const wo_holder_row *context = releasing_context(self, native);
    const wo_holder_row *owner =
        top_gainer(self, WO_SUM_OPAQUE, WO_ROOT_VARIABLE, WO_ROOT_GARBAGE, 0);
    double passes = wo_passes_in(self->process, self->census, self->loop);
    if (context) {
        finding->kind = WO_CONTEXT_BUFFERS;
        finding->holder = context;
        wo_blame_site(finding, wo_find_site(self->process, self->process->row.release_site),
                      "released");
    } else if (owner && (double)owner->gain[WO_SUM_OPAQUE] >= WO_OPAQUE_RATE * passes) {
        double rate = (double)native->gain[WO_SUM_HOST_BYTES] /
                      (double)WO_MAX(owner->gain[WO_SUM_HOST_BYTES], 1);
        *finding = wo_finding_for(self->process, self->census, owner);
        finding->host_rate *= 1 + rate;
        finding->kind = owner->root > WO_ROOT_NATIVE ? WO_GARBAGE
                        : owner->capacity            ? WO_BOUNDED
                                                     : WO_VALUES_KEPT;
    } else if (shapes_vary(self) && total < WO_SHAPE_CACHE_TOTAL) {
        finding->kind = WO_LIBRARY_CACHE;
    }
}

static void find_native_memory(const inquiry *self) {
    const wo_holder_row *native =
        top_gainer(self, WO_SUM_HOST_BYTES, WO_ROOT_NONE, WO_ROOT_NONE, 0);
    wo_trend trend = wo_loop_trend(self->process, self->loop, WO_GAUGE_HOST);
    double gauge = wo_trend_judge(&trend, self->loop->passes).rate;
    if (!native || !trend.len || gauge < WO_NATIVE_RATE ||
        first_finding(self, wo_precedence(WO_CYCLE_LATE)))
        return;
    double gain = (double)native->gain[WO_SUM_HOST_BYTES];
    double total = (double)wo_trend_top(&trend).level - (double)trend.stairs[1].level;
    if (total < WO_NATIVE_TOTAL || gain < WO_NATIVE_SHARE * (double)self->census->host_gain ||
        gain < WO_NATIVE_RATE * wo_passes_in(self->process, self->census, self->loop))
        return;
    wo_finding finding = wo_finding_for(self->process, self->census, native);
    finding.kind = self->census->complete ? WO_NATIVE_LEAK : WO_UNEXPLAINED;
    name_native_owner(self, native, total, &finding);
    /* Compiling and loading keep native memory too, but they run no model, or end. */
    if (!wo_is_set_up(self->process, self->loop)) WO_PUSH(*self->findings, finding);
}

static void find_descriptors(const inquiry *self) {
    double rate = wo_loop_verdict(self->process, self->loop, WO_GAUGE_DESCRIPTORS).rate;
    WO_EACH (finding, *self->findings)
        if (finding->descriptor_rate > 0) return;
    if (rate <= 0) return;
    WO_PUSH(*self->findings, (wo_finding){.kind = WO_DESCRIPTORS_KEPT,
                                          .process = self->process,
                                          .loop = self->loop,
                                          .blame = wo_loop_place(self->process, self->loop),
                                          .evidence = "loop",
                                          .descriptor_rate = rate});
}

/* A tensor that is extended is copied on every pass, and so its step grows with it. */
static bool is_explained_by_a_holder(const inquiry *self, double rate) {
    WO_EACH (finding, *self->findings) {
        bool same_loop = finding->loop == self->loop;
        if (same_loop && !wo_is_note(finding)) finding->working_rate = rate;
        if (!wo_is_note(finding) || (same_loop && finding->tensor_rate >= WO_EXTENDED_SHARE * rate))
            return true;
    }
    return false;
}

/* The census was taken while the first growing tensor of a pass was being made, so what that line
 * reads is the input. */
static void find_growing_step(const inquiry *self) {
    const wo_recorded *process = self->process;
    double rate = wo_loop_verdict(process, self->loop, WO_GAUGE_WORKING).rate;
    const wo_site_row *site = wo_find_site(process, self->census->site);
    const wo_loop_row *step = wo_step_around(process, site);
    bool step_grows_too = step && step != self->loop && wo_last_comparison(process, step) &&
                          wo_loop_verdict(process, step, WO_GAUGE_WORKING).rate > 0;
    if (rate < WO_PLAIN_RATE || step_grows_too || is_explained_by_a_holder(self, rate)) return;
    if (wo_is_set_up(process, self->loop)) return;
    wo_finding finding = {.kind = WO_STEP_GROWS,
                          .process = process,
                          .census = self->census,
                          .loop = self->loop,
                          .working_rate = rate};
    finding.holder =
        top_gainer(self, WO_SUM_ITEMS, WO_ROOT_VARIABLE, WO_ROOT_VARIABLE, WO_HOLDER_FEEDS);
    const wo_site_row *watched = finding.holder ? wo_watched_site(process, finding.holder) : NULL;
    wo_blame_site(&finding, watched ? watched : site, watched ? "watched" : "made");
    WO_PUSH(*self->findings, finding);
}

void wo_find_unheld_growth(const wo_recorded *process, wo_findings *findings) {
    void (*const rules[])(const inquiry *) = {find_lost_tensors, find_growing_step,
                                              find_native_memory, find_descriptors};
    for (size_t i = 0; i < WO_COUNT(rules); i++)
        WO_EACH (loop, process->recording.loops) {
            inquiry self = {process, loop, wo_last_comparison(process, loop), findings};
            if (self.census) rules[i](&self);
        }
}
