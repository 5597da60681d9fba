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
    if (last < WO_RESIDENT_POINTS || process->row.simulated) return 0;
    const wo_timeline_row *early = &timeline[last / 2], *late = &timeline[last - 1];
    double rise = (double)late->resident - (double)early->resident;
    double iterations =
        (double)loop->iterations * (1 - (double)early->tick / (double)WO_MAX(late->tick, 1));
    return rise >= WO_RESIDENT_RISE && iterations >= 1 ? rise / iterations : 0;
}

/* Bytes, or bytes for each iteration. */
typedef struct {
    double tensors, host;
} amounts;

/* Memory runs out at the top of a step. */
static amounts measured_growth(const wo_finding *finding) {
    const wo_recorded *process = finding->process;
    return (amounts){wo_loop_verdict(process, finding->loop, WO_METRIC_TENSORS).rate +
                         wo_loop_verdict(process, finding->loop, WO_METRIC_WORKING).rate,
                     wo_loop_verdict(process, finding->loop, WO_METRIC_HOST).rate};
}

static bool goes_on(const wo_finding *finding) {
    wo_finding_kind kind = finding->kind;
    bool ends_by_itself = kind == WO_GRAPH_UNROLLED || kind == WO_PAGES_COPIED ||
                          kind == WO_CYCLE_LATE || kind == WO_STREAM_CACHES ||
                          kind == WO_KERNEL_CACHE;
    bool is_bounded = finding->has_stopped || (finding->holder && finding->holder->capacity);
    return finding->loop && finding->loop->iterations >= WO_LEAST_LOOP_ITERATIONS &&
           !ends_by_itself && !is_bounded && kind < WO_COLLECTED;
}

/* `freed` counts as free, besides what was. */
static wo_forecast forecast_at(const wo_finding *finding, amounts rate, double resident,
                               amounts freed) {
    const wo_recorded *process = finding->process;
    const wo_loop_row *loop = finding->loop;
    wo_forecast forecast = {0};
    const wo_device_row *device = wo_find_device(process, wo_finding_device(finding));
    bool on_gpu = device && device->device;
    double used =
        device ? (double)(finding->reserve ? device->reserved : device->peak) - freed.tensors : 0;
    if (finding->reserve) rate.tensors = WO_MAX(rate.tensors, finding->reserve_rate);
    if (device && process->row.limit)
        consider(&forecast, "limit", (double)process->row.limit - used, rate.tensors);
    if (on_gpu && device->capacity)
        consider(&forecast, "card", (double)device->free + (double)device->reserved - used,
                 rate.tensors);
    if (process->row.memory_free)
        consider(&forecast, process->row.cgroup_bound ? "cgroup" : "machine",
                 (double)process->row.memory_free + freed.host + (on_gpu ? 0 : freed.tensors),
                 WO_MAX(rate.host + (on_gpu ? 0 : rate.tensors), resident));
    forecast.seconds = forecast.steps * (double)loop->busy_us / 1e6 / (double)loop->iterations;
    return forecast;
}

/* Memory runs out by all that grows, which the metrics have. */
wo_forecast wo_forecast_for(const wo_finding *finding) {
    if (!goes_on(finding)) return (wo_forecast){0};
    return forecast_at(finding, measured_growth(finding),
                       finding->resident ? finding->host_rate
                                         : resident_rate(finding->process, finding->loop),
                       (amounts){0});
}

/* It is judged as if nothing else had grown: any trickle would end a job that a flood has filled.
 */
bool wo_is_doomed(const wo_finding *finding) {
    if (finding->process->row.state == WO_EXITED || !goes_on(finding)) return false;
    amounts all = measured_growth(finding), own = {finding->tensor_rate, finding->host_rate};
    double iterations = (double)finding->loop->iterations;
    amounts others = {WO_MAX(all.tensors - own.tensors, 0) * iterations,
                      WO_MAX(all.host - own.host, 0) * iterations};
    wo_forecast forecast = forecast_at(finding, own, 0, others);
    return forecast.against && forecast.seconds < WO_DOOMED_SECONDS;
}
