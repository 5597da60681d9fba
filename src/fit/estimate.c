#include "fit/estimate.h"

#include "analysis/thresholds.h"
#include "fit/gpu_run.h"
#include "fit/kernels.h"
#include "fit/placement.h"
#include "fit/versions.h"

static const int64_t CONTEXT[WO_READINGS] = WO_FIT_CONTEXT_BYTES;

/* cuBLAS takes one for the program's thread and one for autograd's. Returns their bytes. */
static int64_t add_workspaces(wo_plan *plan, const wo_recording *recording,
                              const wo_fit_gpu *target, wo_reading reading) {
    const wo_fit_run_row *fit_run = recording->fit_runs.at;
    int64_t size = target->workspace, count = fit_run->trains ? 2 : 1;
    if (size < 0)
        size = !target->generation && reading == WO_HIGH
                   ? WO_LARGE_WORKSPACE
                   : wo_default_workspace(recording, target->generation);
    for (int64_t i = 0; i < count; i++)
        WO_PUSH(plan->allocations,
                (wo_allocation_row){.born = WO_MAX(fit_run->work_tick, 0), .size = size});
    return count * size;
}

static int64_t traffic_of(const wo_plan *plan) {
    int64_t sum = 0;
    WO_EACH (allocation, plan->allocations)
        sum = (sum + WO_MIN(WO_MAX(allocation->size, 0), (int64_t)WO_CACHE_MOST)) % (1LL << 62);
    return sum;
}

static void conclude(wo_estimate *self, wo_reading reading, wo_demand demand, int64_t reserved,
                     int64_t capacity) {
    self->demands[reading] = demand;
    self->needs[reading] = reserved + self->contexts[reading];
    self->fills_at[reading] = demand.failing_step;
    if (!demand.failing_step && demand.growth && wo_was_cut_short(self->recording))
        self->fills_at[reading] = (int64_t)self->recording->steps.len + 1 +
                                  WO_MAX(capacity - self->needs[reading], 0) / demand.growth;
}

static void read_cpu_run(wo_estimate *self, const wo_calls *calls, const wo_fit_gpu *target,
                         wo_reading reading) {
    const wo_recording *recording = self->recording;
    wo_plan plan = wo_place_tensors(recording, calls, 0, reading);
    wo_correct_kernels(&plan, calls, reading);
    int64_t workspaces = add_workspaces(&plan, recording, target, reading);
    int64_t room = target->capacity - CONTEXT[reading];
    int64_t margin = reading == WO_HIGH ? WO_FIT_MARGIN_PERCENT : 0;
    wo_cache_settings settings = target->settings;
    settings.oldest_first = wo_prefers_oldest_segment(recording);
    wo_demand demand = wo_measure_demand(&plan, recording, &settings, room / (100 + margin) * 100);
    demand.allocated += demand.allocated / 100 * margin;
    conclude(self, reading, demand, demand.reserved + demand.reserved / 100 * margin,
             target->capacity);
    if (reading == WO_LIKELY) {
        self->workspaces = workspaces;
        self->left_on_host = plan.left_on_host;
        self->corrections = plan.corrections;
        self->traffic = traffic_of(&plan);
    }
    WO_FREE(plan.allocations);
}

/* What PyTorch's own allocator did on a GPU of this size overrules the model. */
static void overrule(wo_demand *demand, wo_estimate *self, const wo_fit_gpu *target, int64_t room) {
    const wo_recording *recording = self->recording;
    int64_t reserved = wo_peak_reserved(recording, self->device);
    bool tried = target->simulated_capacity == target->capacity;
    if (target->simulated_capacity && !self->ran_out)
        self->other_caches =
            WO_MAX(reserved - (tried ? demand->cached_in_room : demand->cached), 0);
    if (self->ran_out) {
        const wo_oom_row *error = recording->ooms.at;
        demand->reserved = WO_MAX(demand->reserved, error->allocated + error->requested);
    }
    if (self->ran_out || target->failing_step) {
        /* The model found room, so it was what the model does not see that took it. */
        if (!demand->failing_step) {
            demand->reserved += self->other_caches;
            self->other_caches = 0;
        }
        demand->reserved = WO_MAX(demand->reserved, room + 1);
        demand->failing_step =
            target->failing_step ? target->failing_step : (int64_t)recording->steps.len + 1;
    } else if (tried) {
        demand->reserved = WO_MIN(demand->reserved, WO_MAX(reserved, demand->allocated));
        self->other_caches = WO_MIN(self->other_caches, WO_MAX(reserved - demand->reserved, 0));
        demand->failing_step = 0;
    }
}

static void read_gpu_run(wo_estimate *self, const wo_calls *calls, const wo_fit_gpu *target) {
    const wo_recording *recording = self->recording;
    if (target->simulated_capacity) self->contexts[WO_LIKELY] = target->simulated_context;
    wo_plan plan = wo_place_tensors(recording, calls, self->device, WO_LIKELY);
    self->workspaces = wo_mark_workspaces(&plan, recording, target->workspace);
    self->traffic = traffic_of(&plan);
    self->ran_out = wo_ran_out(recording);
    /* The trace has whole blocks, which are rounded already. The simulator's addresses rise, so
     * there every PyTorch prefers the oldest segment. */
    wo_cache_settings settings = target->settings;
    memset(settings.divisions, 0, sizeof settings.divisions);
    settings.oldest_first = target->simulated_capacity || wo_prefers_oldest_segment(recording);
    int64_t room = target->capacity - self->contexts[WO_LIKELY];
    wo_demand demand = wo_measure_demand(&plan, recording, &settings, room);
    demand.allocated = wo_peak_of(&plan);
    WO_FREE(plan.allocations);
    overrule(&demand, self, target, room);

    for (wo_reading reading = WO_LOW; reading < WO_READINGS; reading++) {
        int64_t reserved = demand.reserved + (reading == WO_HIGH ? self->other_caches : 0);
        /* Other caches have been seen to give way, if the run had this very GPU. */
        int64_t firm = target->simulated_capacity == target->capacity ? demand.reserved : reserved;
        wo_demand read = demand;
        if (firm + self->contexts[reading] <= target->capacity)
            read.failing_step = 0;
        else if (!read.failing_step)
            read.failing_step = 1;
        conclude(self, reading, read, reserved, target->capacity);
    }
}

wo_estimate wo_estimate_for(const wo_recording *recording, const wo_fit_gpu *target) {
    wo_estimate self = {.recording = recording, .device = wo_busiest_gpu(recording)};
    memcpy(self.contexts, CONTEXT, sizeof CONTEXT);
    wo_calls calls = wo_read_calls(recording);
    if (self.device)
        read_gpu_run(&self, &calls, target);
    else
        for (wo_reading reading = WO_LOW; reading < WO_READINGS; reading++)
            read_cpu_run(&self, &calls, target, reading);
    wo_calls_free(&calls);
    return self;
}
