#include "fit/verdict.h"

#include "analysis/thresholds.h"
#include "base/json.h"
#include "fit/gpu_run.h"

static bool fits(const wo_estimate *self, wo_reading reading) {
    int64_t step = self->fills_at[reading];
    return !self->demands[reading].failing_step && (!step || step > WO_FIT_HORIZON_STEPS);
}

static bool is_worse(const wo_estimate *self, const wo_estimate *other) {
    int64_t step = self->fills_at[WO_LIKELY], others = other->fills_at[WO_LIKELY];
    if (!self->device != !other->device) return self->device;
    if (self->ran_out != other->ran_out) return self->ran_out;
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

static void write_growth(wo_buffer *out, const wo_estimate *self) {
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

static const char *unfollowed_allocator(const wo_recording *recording) {
    WO_EACH (gap, recording->gaps)
        if (gap->kind == WO_GAP_ALLOCATOR) return wo_string(recording, gap->name);
    return NULL;
}

static void write_trial(wo_buffer *out, const wo_estimate *self) {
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
                 self->ran_out                         ? "out-of-memory"
                 : fit_run->state == WO_FIT_RUN_ENOUGH ? "stopped"
                 : fit_run->state == WO_FIT_RUN_FULL   ? "trace-full"
                 : wo_was_cut_short(recording)         ? "unfinished"
                                                       : "ended");
    wo_json_int(out, "workspaces", self->workspaces);
    wo_json_int(out, "left_on_host", self->left_on_host);
    wo_json_int(out, "other_caches", self->other_caches);
    wo_json_int(out, "traffic", self->traffic);
    const wo_oom_row *error = wo_gpu_error(recording);
    wo_json_int(out, "errors", error ? error->count : 0);
    wo_json_maybe(out, "own_limit", error && error->allowed, error ? error->allowed : 0);
    wo_json_text(out, "unfollowed", unfollowed_allocator(recording));
    wo_json_open(out, "kernels", '[');
    for (size_t i = 0; i < WO_COUNT(CORRECTIONS); i++)
        if (self->corrections >> i & 1) wo_json_text(out, NULL, CORRECTIONS[i]);
    wo_json_close(out, ']');
    wo_json_close(out, '}');
}

static void write_estimate(wo_buffer *out, const wo_estimate *self, const wo_fit_gpu *target,
                           int64_t host) {
    const wo_demand *demands = self->demands;
    bool verdict = fits(self, WO_LIKELY);
    wo_json_open(out, NULL, '{');
    wo_json_bool(out, "fits", verdict);
    wo_json_bool(out, "sure", fits(self, verdict ? WO_HIGH : WO_LOW) == verdict);
    write_range(out, self->needs[WO_LOW], self->needs[WO_LIKELY], self->needs[WO_HIGH]);
    wo_json_int(out, "capacity", target->capacity);
    wo_json_int(out, "room", target->capacity - self->needs[WO_LIKELY]);
    wo_json_maybe(out, "host", host, host);
    wo_json_open(out, "allocated", '{');
    write_range(out, demands[WO_LOW].allocated, demands[WO_LIKELY].allocated,
                demands[WO_HIGH].allocated);
    wo_json_close(out, '}');
    wo_json_int(out, "reserved", demands[WO_LIKELY].reserved);
    wo_json_open(out, "context", '{');
    write_range(out, self->contexts[WO_LOW], self->contexts[WO_LIKELY], self->contexts[WO_HIGH]);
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
    wo_estimate worst = {0};
    for (size_t i = 0; i < count; i++) {
        const wo_recording *recording = &recordings[i];
        if (!recording->fit_runs.len || !recording->processes.len) continue;
        bool idle = any_works && recording->fit_runs.at[0].work_tick < 0;
        if ((idle || !recording->allocations.len) && !wo_ran_out(recording)) continue;
        wo_estimate next = wo_estimate_for(recording, target);
        if (!worst.recording || is_worse(&next, &worst)) worst = next;
    }
    if (worst.recording)
        write_estimate(out, &worst, target,
                       worst.device ? wo_host_peak(worst.recording, recordings, count) : 0);
    else
        wo_json_null(out, NULL);
}
