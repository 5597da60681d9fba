#include "fit/verdict.h"

#include "analysis/thresholds.h"
#include "base/json.h"
#include "fit/demand.h"
#include "fit/kernels.h"
#include "fit/placement.h"

enum {
    SMALL_WORKSPACE = 8519680,
    LARGE_WORKSPACE = 32 << 20,
    LARGE_WORKSPACE_GENERATION = 9,
};

static const int64_t CONTEXT[WO_READINGS] = WO_FIT_CONTEXT_BYTES;

typedef struct {
    const wo_recording *recording;
    int64_t device;
    wo_demand demands[WO_READINGS];
    int64_t needs[WO_READINGS];
    int64_t fills_at[WO_READINGS]; /* a step; 0 for never */
    int64_t workspaces, left_on_host;
    unsigned corrections;
} estimate;

/* cuBLAS takes one for the program's thread and one for autograd's. Returns their bytes. */
static int64_t add_workspaces(wo_plan *plan, const wo_fit_run_row *fit_run,
                              const wo_fit_gpu *target, wo_reading reading) {
    bool large =
        target->generation ? target->generation >= LARGE_WORKSPACE_GENERATION : reading == WO_HIGH;
    int64_t size = large ? LARGE_WORKSPACE : SMALL_WORKSPACE, count = fit_run->trains ? 2 : 1;
    for (int64_t i = 0; i < count; i++)
        WO_PUSH(plan->allocations,
                (wo_allocation_row){.born = WO_MAX(fit_run->work_tick, 0), .size = size});
    return count * size;
}

static void read_one_way(estimate *self, const wo_calls *calls, const wo_fit_gpu *target,
                         wo_reading reading, bool finished) {
    const wo_recording *recording = self->recording;
    wo_plan plan = wo_place_tensors(recording, calls, self->device, reading);
    int64_t workspaces = 0, room = target->capacity - CONTEXT[reading];
    int64_t percent = 100 + (!self->device && reading == WO_HIGH ? WO_FIT_MARGIN_PERCENT : 0);
    if (!self->device) {
        wo_correct_kernels(&plan, calls, reading);
        workspaces = add_workspaces(&plan, recording->fit_runs.at, target, reading);
    }
    wo_demand demand = wo_measure_demand(&plan, recording, &target->settings, room / percent * 100);
    demand.allocated += demand.allocated / 100 * (percent - 100);
    self->needs[reading] =
        demand.reserved + demand.reserved / 100 * (percent - 100) + CONTEXT[reading];
    self->fills_at[reading] = demand.failing_step;
    if (!demand.failing_step && demand.growth && !finished)
        self->fills_at[reading] =
            (int64_t)recording->steps.len + 1 +
            WO_MAX(target->capacity - self->needs[reading], 0) / demand.growth;
    self->demands[reading] = demand;
    if (reading == WO_LIKELY) {
        self->workspaces = workspaces;
        self->left_on_host = plan.left_on_host;
        self->corrections = plan.corrections;
    }
    WO_FREE(plan.allocations);
}

static bool was_cut_short(const wo_recording *recording) {
    return recording->fit_runs.at[0].state != WO_FIT_RUN_RUNNING ||
           recording->processes.at[0].state != WO_EXITED;
}

static estimate estimate_for(const wo_recording *recording, const wo_fit_gpu *target) {
    estimate self = {.recording = recording, .device = wo_busiest_gpu(recording)};
    wo_calls calls = wo_read_calls(recording);
    for (wo_reading reading = WO_LOW; reading < WO_READINGS; reading++)
        read_one_way(&self, &calls, target, reading, !was_cut_short(recording));
    wo_calls_free(&calls);
    return self;
}

static bool fits(const estimate *self, wo_reading reading) {
    int64_t step = self->fills_at[reading];
    return !self->demands[reading].failing_step && (!step || step > WO_FIT_HORIZON_STEPS);
}

static bool is_worse(const estimate *self, const estimate *other) {
    int64_t step = self->fills_at[WO_LIKELY], others = other->fills_at[WO_LIKELY];
    if (!self->device != !other->device) return self->device;
    if (step != others) return step && (!others || step < others);
    if (self->needs[WO_LIKELY] != other->needs[WO_LIKELY])
        return self->needs[WO_LIKELY] > other->needs[WO_LIKELY];
    return self->demands[WO_LIKELY].allocated > other->demands[WO_LIKELY].allocated;
}

/* Fewer tensors can fragment worse, so the readings need not come out in order. */
static void write_range(wo_buffer *out, int64_t low, int64_t likely, int64_t high) {
    wo_json_int(out, "low", WO_MIN(low, likely));
    wo_json_int(out, "likely", likely);
    wo_json_int(out, "high", WO_MAX(high, likely));
}

static void write_growth(wo_buffer *out, const estimate *self) {
    const int64_t *steps = self->fills_at;
    if (!self->demands[WO_LIKELY].growth) {
        wo_json_null(out, "growth");
        return;
    }
    wo_json_open(out, "growth", '{');
    wo_json_int(out, "bytes_per_step", self->demands[WO_LIKELY].growth);
    int64_t likely = steps[WO_LIKELY];
    wo_json_maybe(out, "fills_at_step", likely, likely);
    wo_json_maybe(out, "earliest", likely,
                  steps[WO_HIGH] ? WO_MIN(steps[WO_HIGH], likely) : likely);
    wo_json_maybe(out, "latest", likely && steps[WO_LOW], WO_MAX(steps[WO_LOW], likely));
    wo_json_close(out, '}');
}

static void write_parts(wo_buffer *out, const wo_demand *demand) {
    static const char *const NAMES[WO_PARTS] = {"other",       "parameters",  "gradients",
                                                "optimizer",   "activations", "inputs",
                                                "temporaries", "buckets"};
    int64_t other = demand->allocated;
    wo_json_open(out, "parts", '{');
    for (int part = WO_PART_OTHER + 1; part < WO_PARTS; part++) {
        wo_json_int(out, NAMES[part], demand->parts[part]);
        other -= demand->parts[part];
    }
    wo_json_int(out, NAMES[WO_PART_OTHER], other);
    wo_json_close(out, '}');
}

static void write_trial(wo_buffer *out, const estimate *self) {
    static const char *const CORRECTIONS[] = {"dropout", "attention", "foreach", "lstm",
                                              "convolution"};
    const wo_recording *recording = self->recording;
    const wo_fit_run_row *fit_run = recording->fit_runs.at;
    int64_t rank = recording->processes.at[0].rank;
    wo_json_open(out, "trial", '{');
    wo_json_text(out, "ran_on", self->device ? "cuda" : "cpu");
    wo_json_maybe(out, "rank", rank >= 0, rank);
    wo_json_int(out, "steps", (int64_t)recording->steps.len);
    wo_json_bool(out, "trains", fit_run->trains);
    wo_json_text(out, "end",
                 fit_run->state == WO_FIT_RUN_ENOUGH ? "stopped"
                 : fit_run->state == WO_FIT_RUN_FULL ? "trace-full"
                 : was_cut_short(recording)          ? "unfinished"
                                                     : "ended");
    wo_json_int(out, "workspaces", self->workspaces);
    wo_json_int(out, "left_on_host", self->left_on_host);
    wo_json_open(out, "kernels", '[');
    for (size_t i = 0; i < WO_COUNT(CORRECTIONS); i++)
        if (self->corrections >> i & 1) wo_json_text(out, NULL, CORRECTIONS[i]);
    wo_json_close(out, ']');
    wo_json_close(out, '}');
}

static void write_estimate(wo_buffer *out, const estimate *self, const wo_fit_gpu *target) {
    const wo_demand *demands = self->demands;
    bool verdict = fits(self, WO_LIKELY);
    wo_json_open(out, NULL, '{');
    wo_json_bool(out, "fits", verdict);
    wo_json_bool(out, "sure", fits(self, verdict ? WO_HIGH : WO_LOW) == verdict);
    write_range(out, self->needs[WO_LOW], self->needs[WO_LIKELY], self->needs[WO_HIGH]);
    wo_json_int(out, "capacity", target->capacity);
    wo_json_open(out, "allocated", '{');
    write_range(out, demands[WO_LOW].allocated, demands[WO_LIKELY].allocated,
                demands[WO_HIGH].allocated);
    wo_json_close(out, '}');
    wo_json_int(out, "reserved", demands[WO_LIKELY].reserved);
    wo_json_open(out, "context", '{');
    write_range(out, CONTEXT[WO_LOW], CONTEXT[WO_LIKELY], CONTEXT[WO_HIGH]);
    wo_json_close(out, '}');
    write_parts(out, &demands[WO_LIKELY]);
    write_growth(out, self);
    write_trial(out, self);
    wo_json_close(out, '}');
}

void wo_write_verdict(wo_buffer *out, const wo_recording *recordings, size_t count,
                      const wo_fit_gpu *target) {
    /* A launcher or a process that only prepares data speaks only if none ran a model. */
    bool any_works = false;
    for (size_t i = 0; i < count; i++)
        any_works |= recordings[i].fit_runs.len && recordings[i].fit_runs.at[0].work_tick >= 0;
    estimate worst = {0};
    for (size_t i = 0; i < count; i++) {
        const wo_recording *recording = &recordings[i];
        if (!recording->fit_runs.len || !recording->allocations.len || !recording->processes.len ||
            (any_works && recording->fit_runs.at[0].work_tick < 0))
            continue;
        estimate next = estimate_for(recording, target);
        if (!worst.recording || is_worse(&next, &worst)) worst = next;
    }
    if (worst.recording)
        write_estimate(out, &worst, target);
    else
        wo_json_null(out, NULL);
}
