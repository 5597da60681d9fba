#include "engine/forecast.h"

#include "analysis/thresholds.h"

int64_t wo_finding_device(const wo_finding *finding) {
    const wo_recording *recording = &finding->process->recording;
    if (finding->kind == WO_OUT_OF_MEMORY) return recording->ooms.at[0].device;
    if (finding->reserve) return finding->reserve->device;
    if (finding->holder && finding->holder->storages) return finding->holder->device;
    return recording->devices.len ? WO_LAST(recording->devices).device : 0;
}

/* Keeps whichever runs out first. */
static void consider(wo_forecast *forecast, const char *against, double free, double rate) {
    if (rate <= 0) return;
    double steps = WO_MAX(free, 0) / rate;
    if (!forecast->against || steps < forecast->steps)
        *forecast = (wo_forecast){against, WO_MAX(free, 0), steps, 0};
}

/* Small blocks that stay keep malloc from giving back the large ones between them, so resident
 * memory can rise many times faster than the leak. Per iteration, over the second half of the run.
 */
static double resident_rate(const wo_recorded *process, const wo_loop_row *loop) {
    const wo_timeline_row *timeline = process->recording.timeline.at;
    size_t last = process->recording.timeline.len;
    while (last && timeline[last - 1].tick > loop->last_tick) last--;
    if (last < WO_RESIDENT_POINTS) return 0;
    const wo_timeline_row *early = &timeline[last / 2], *late = &timeline[last - 1];
    double rise = (double)late->resident - (double)early->resident;
    double iterations =
        (double)loop->iterations * (1 - (double)early->tick / (double)WO_MAX(late->tick, 1));
    return rise >= WO_RESIDENT_RISE && iterations >= 1 ? rise / iterations : 0;
}

wo_forecast wo_forecast_for(const wo_finding *finding) {
    const wo_recorded *process = finding->process;
    const wo_loop_row *loop = finding->loop;
    wo_forecast forecast = {0};
    wo_finding_kind kind = finding->kind;
    bool ends_by_itself = kind == WO_GRAPH_UNROLLED || kind == WO_PAGES_COPIED ||
                          kind == WO_CYCLE_LATE || kind == WO_STREAM_CACHES;
    if (!loop || loop->iterations < WO_LEAST_LOOP_ITERATIONS || ends_by_itself ||
        (kind >= WO_COLLECTED))
        return forecast;
    /* Memory runs out by all that grows, which the metrics have, and at the top of a step. */
    double held = wo_loop_verdict(process, loop, WO_METRIC_TENSORS).rate;
    double tensors = held + wo_loop_verdict(process, loop, WO_METRIC_WORKING).rate;
    double host = wo_loop_verdict(process, loop, WO_METRIC_HOST).rate;
    const wo_device_row *device = wo_find_device(process, wo_finding_device(finding));
    bool on_gpu = device && device->device;
    int64_t used = device ? device->peak : 0;
    if (device && finding->reserve) {
        used = device->reserved;
        tensors = WO_MAX(tensors, finding->reserve_rate);
    }
    if (device && process->row.limit)
        consider(&forecast, "limit", (double)process->row.limit - (double)used, tensors);
    if (on_gpu && device->capacity)
        consider(&forecast, "card", (double)device->free + (double)device->reserved - (double)used,
                 tensors);
    if (process->row.memory_free)
        consider(&forecast, process->row.cgroup_bound ? "cgroup" : "machine",
                 (double)process->row.memory_free,
                 WO_MAX(host + (on_gpu ? 0 : tensors), resident_rate(process, loop)));
    forecast.seconds = forecast.steps * (double)loop->busy_us / 1e6 / (double)loop->iterations;
    return forecast;
}

bool wo_is_doomed(const wo_finding *finding) {
    if (finding->process->row.state == WO_EXITED || !finding->loop) return false;
    wo_forecast forecast = wo_forecast_for(finding);
    double own_steps = forecast.free / WO_MAX(wo_rate(finding), 1);
    return forecast.against && forecast.seconds * own_steps < WO_DOOMED_SECONDS * forecast.steps;
}
