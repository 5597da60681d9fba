#include "engine/json/finding.h"

#include "analysis/thresholds.h"
#include "engine/forecast.h"
#include "engine/json/common.h"
#include "engine/json/history.h"
#include "engine/json/owners.h"
#include "engine/json/postmortem.h"

enum { CONTEXT_LINES = 3, MOST_FRAMES = 16 };

const char *wo_root_name(int64_t root) {
    static const char *const names[] = {"variable", "variable", "native", "cycle",
                                        "cycle",    "cycle",    "none",   "context",
                                        "pytorch",  "pytorch",  "pytorch"};
    return (uint64_t)root < WO_COUNT(names) ? names[root] : "none";
}

void wo_write_holder(wo_buffer *out, const char *key, const wo_recorded *process,
                     const wo_holder_row *holder) {
    const int64_t *sum = holder->sum;
    wo_json_open(out, key, '{');
    wo_json_text(out, "path", wo_text_of(process, holder->path));
    wo_json_text(out, "root", wo_root_name(holder->root));
    wo_json_text(out, "scope", wo_text_of(process, holder->scope));
    wo_json_bool(out, "in_library", holder->flags & WO_HOLDER_LIBRARY);
    wo_json_text(out, "owner", wo_text_of(process, holder->owner));
    wo_json_text(out, "tail", wo_text_of(process, holder->tail));
    wo_json_text(out, "shared_with", wo_text_of(process, holder->sharer));
    wo_json_int(out, "count", holder->count);
    wo_json_int(out, "items", sum[WO_SUM_ITEMS]);
    wo_json_int(out, "storages", holder->storages);
    wo_json_int(out, "tensor_bytes", sum[WO_SUM_TENSOR_BYTES]);
    wo_json_int(out, "host_bytes", sum[WO_SUM_HOST_BYTES]);
    wo_json_int(out, "array_bytes", sum[WO_SUM_ARRAY_BYTES]);
    wo_json_int(out, "viewed_bytes", holder->viewed);
    wo_json_int(out, "exclusive_bytes", holder->exclusive);
    wo_json_int(out, "parameters", sum[WO_SUM_PARAMETERS]);
    wo_json_int(out, "graph_nodes", sum[WO_SUM_NODES]);
    wo_json_maybe(out, "capacity", holder->capacity, holder->capacity);
    wo_json_bool(out, "scalar", holder->flags & WO_HOLDER_SCALAR);
    wo_json_bool(out, "pinned", holder->flags & WO_HOLDER_PINNED);
    wo_json_bool(out, "has_pools", holder->flags & WO_HOLDER_POOLS);
    wo_json_bool(out, "on_ctx", holder->flags & WO_HOLDER_CTX);
    wo_json_bool(out, "saves_itself", holder->flags & WO_HOLDER_SAVES_ITSELF);
    wo_json_maybe(out, "graph_bytes", holder->graph_bytes && holder->root <= WO_ROOT_NATIVE,
                  holder->graph_bytes);
    wo_write_types(out, process, holder);
    wo_json_close(out, '}');
}

static void write_holders(wo_buffer *out, const wo_finding *finding) {
    wo_json_open(out, "holders", '[');
    if (finding->holder) wo_write_holder(out, NULL, finding->process, finding->holder);
    for (int i = 0; i < WO_MOST_COHOLDERS && finding->coholders[i]; i++)
        wo_write_holder(out, NULL, finding->process, finding->coholders[i]);
    wo_json_close(out, ']');
}

/* The user's frames of a stack, innermost first. */
static void write_stack(wo_buffer *out, const char *key, const wo_recorded *process,
                        const wo_site_row *site) {
    wo_json_open(out, key, '[');
    for (int count = 0; site && count < MOST_FRAMES; site = wo_caller(process, site)) {
        if (!(site->flags & WO_SITE_USER)) continue;
        wo_write_place(out, NULL, process, wo_site_place(process, site));
        count++;
    }
    wo_json_close(out, ']');
}

static void write_blame(wo_buffer *out, const wo_finding *finding) {
    const wo_recorded *process = finding->process;
    wo_place blame = finding->blame;
    wo_write_place(out, "blame", process, blame);
    wo_json_text(out, "evidence", finding->evidence);
    wo_json_open(out, "context", '[');
    for (int64_t line = blame.line - CONTEXT_LINES;
         blame.file && line <= blame.line + CONTEXT_LINES; line++)
        if (wo_source_line(process, blame.file, line))
            wo_write_place(out, NULL, process, (wo_place){blame.file, blame.function, line});
    wo_json_close(out, ']');
    const wo_site_row *site = wo_outside_kernel(process, finding->blame_site);
    wo_write_library(out, finding);
    write_stack(out, "stack", process, site);
    const wo_site_row *made =
        finding->holder ? wo_find_site(process, finding->holder->made_site) : NULL;
    /* A graph without its tensors is made everywhere along the step. */
    if (finding->holder && finding->holder->sum[WO_SUM_NODES] &&
        finding->tensor_rate < WO_BARE_GRAPH_SHARE * finding->host_rate)
        made = NULL;
    if (finding->kind == WO_STEP_GROWS) made = wo_find_site(process, finding->snapshot->site);
    wo_write_place(out, "made_at", process, wo_site_place(process, wo_user_site(process, made)));
    write_stack(out, "made_stack", process, made);
}

static void write_forecast(wo_buffer *out, const wo_finding *finding) {
    wo_forecast forecast = wo_forecast_for(finding);
    if (!forecast.against || finding->process->recording.ooms.len) {
        wo_json_null(out, "forecast");
        return;
    }
    wo_json_open(out, "forecast", '{');
    wo_json_text(out, "against", forecast.against);
    wo_json_int(out, "free", wo_whole(forecast.free));
    wo_json_int(out, "steps", wo_whole(forecast.steps));
    wo_json_int(out, "seconds", wo_whole(forecast.seconds));
    wo_json_close(out, '}');
}

static void write_other_processes(wo_buffer *out, const wo_recorded *process) {
    wo_json_open(out, "other_processes", '[');
    WO_EACH (other, process->recording.other_processes) {
        wo_json_open(out, NULL, '{');
        wo_json_int(out, "pid", other->pid);
        wo_json_maybe(out, "bytes", other->bytes, other->bytes);
        wo_json_text(out, "command", wo_text_of(process, other->command));
        wo_json_close(out, '}');
    }
    wo_json_close(out, ']');
}

static void write_error(wo_buffer *out, const wo_finding *finding) {
    const wo_recorded *process = finding->process;
    const wo_oom_row *error = &process->recording.ooms.at[0];
    wo_json_open(out, "error", '{');
    wo_json_text(out, "cause", finding->cause);
    wo_json_int(out, "count", error->count);
    wo_json_int(out, "requested", error->requested);
    wo_json_int(out, "allocated", error->allocated);
    wo_json_maybe(out, "reserved", error->device, error->reserved);
    wo_json_maybe(out, "capacity", error->capacity, error->capacity);
    wo_json_maybe(out, "free", error->free, error->free);
    wo_json_maybe(out, "process_bytes", error->process_bytes, error->process_bytes);
    wo_json_maybe(out, "limit", error->capped, process->row.limit);
    wo_json_maybe(out, "allowed", error->allowed, error->allowed);
    wo_json_int(out, "private_pools", error->private_pools);
    wo_json_bool(out, "expandable_segments", error->expandable);
    wo_json_bool(out, "outside_allocator", error->outside);
    write_other_processes(out, process);
    /* An iteration is seen when the next begins, so each run had one more. */
    int64_t runs = process->recording.failures.len ? process->recording.failures.at[0].runs : 1;
    wo_json_maybe(out, "iteration", error->loop, error->iteration + runs);
    wo_write_postmortem(out, process);
    wo_write_place(
        out, "at", process,
        wo_site_place(process, wo_user_site(process, wo_find_site(process, error->site))));
    wo_json_open(out, "holders", '[');
    WO_EACH (holder, process->recording.holders) {
        const wo_heap_snapshot_row *snapshot = wo_find_heap_snapshot(process, holder->snapshot);
        if (snapshot && snapshot->reason == WO_FOR_OOM && holder->root != WO_ROOT_CONTEXT &&
            holder->device == error->device && holder->sum[WO_SUM_TENSOR_BYTES])
            wo_write_holder(out, NULL, process, holder);
    }
    wo_json_close(out, ']');
    wo_json_close(out, '}');
}

/* Where the metric that the holder moves reached its highest high-water mark. */
static void write_top(wo_buffer *out, const wo_finding *finding, bool on_host) {
    wo_trend trend = {0};
    if (finding->loop)
        trend = wo_loop_trend(finding->process, finding->loop,
                              on_host ? WO_METRIC_HOST : WO_METRIC_TENSORS);
    wo_high_water_mark top = wo_trend_top(&trend);
    wo_json_maybe(out, "grown", trend.len, top.level - trend.marks[0].level);
    wo_json_maybe(out, "highest_at", trend.len, top.iteration);
}

static void write_caches(wo_buffer *out, const wo_finding *finding) {
    const wo_reserve_row *row = finding->reserve;
    if (!row) {
        wo_json_null(out, "caches");
        return;
    }
    bool of_streams = finding->kind == WO_STREAM_CACHES;
    wo_json_open(out, "caches", '{');
    wo_json_int(out, "count", of_streams ? row->streams - 1 : row->pools);
    wo_json_int(out, "bytes", of_streams ? row->stream_bytes : row->pool_bytes);
    wo_json_int(out, "iteration", row->iteration);
    wo_json_close(out, '}');
}

static void write_waiting(wo_buffer *out, const wo_finding *finding) {
    const wo_holder_row *holder = finding->holder;
    if (!holder || !(holder->flags & (WO_HOLDER_THREADS | WO_HOLDER_TASKS))) {
        wo_json_null(out, "waiting");
        return;
    }
    wo_json_open(out, "waiting", '{');
    wo_json_int(out, "count", holder->waiters);
    wo_write_place(out, "at", finding->process, wo_waiting_place(finding->process, holder));
    wo_json_close(out, '}');
}

static void write_resident(wo_buffer *out, const wo_resident_row *row) {
    if (!row) {
        wo_json_null(out, "resident");
        return;
    }
    wo_json_open(out, "resident", '{');
    wo_json_int(out, "growth", wo_whole((double)row->resident - (double)row->resident_at_start));
    wo_json_int(out, "idle", row->idle);
    wo_json_int(out, "kernels", row->kernels);
    wo_json_int(out, "iteration", row->iteration);
    wo_json_close(out, '}');
}

/* Until then it may be the first tooth of a sawtooth, and is not worth interrupting anyone for. */
static bool has_lasted(const wo_finding *finding) {
    const wo_loop_row *loop = finding->loop;
    if (!loop || finding->kind == WO_OUT_OF_MEMORY || finding->has_stopped || wo_rate(finding) <= 0)
        return false;
    return loop->iterations >=
               (wo_runs_model(loop) ? WO_LASTING_ITERATIONS : WO_LASTING_IDLE_ITERATIONS) ||
           (wo_runs_model(loop) && wo_rate(finding) * (double)loop->iterations >= WO_LASTING_BYTES);
}

void wo_write_finding(wo_buffer *out, const wo_finding *finding, const wo_recorded *processes) {
    bool on_host = finding->host_rate > finding->tensor_rate && finding->kind != WO_OUT_OF_MEMORY;
    wo_json_open(out, NULL, '{');
    wo_json_text(out, "kind", wo_kind_name(finding->kind));
    if (on_host || finding->kind == WO_DESCRIPTORS_KEPT)
        wo_json_text(out, "memory", "host");
    else
        wo_write_device(out, "memory", wo_finding_device(finding));
    wo_json_int(out, "bytes_per_iteration", wo_whole(wo_rate(finding)));
    wo_json_int(out, "tensor_bytes_per_iteration", wo_whole(finding->tensor_rate));
    wo_json_int(out, "host_bytes_per_iteration", wo_whole(finding->host_rate));
    wo_json_int(out, "peak_bytes_per_iteration", wo_whole(finding->working_rate));
    wo_json_int(out, "reserved_bytes_per_iteration", wo_whole(finding->reserve_rate));
    write_caches(out, finding);
    write_resident(out, finding->resident);
    write_waiting(out, finding);
    wo_json_int(out, "descriptors_per_100_iterations", wo_whole(100 * finding->descriptor_rate));
    wo_json_maybe(out, "graph_iterations", finding->graph_iterations > 0,
                  wo_whole(finding->graph_iterations));
    wo_json_maybe(out, "steps", finding->steps, finding->steps);
    wo_json_bool(out, "stopped", finding->has_stopped);
    wo_json_bool(out, "lasting", has_lasted(finding));
    write_top(out, finding, on_host);
    write_holders(out, finding);
    write_blame(out, finding);
    const wo_heap_snapshot_row *snapshot = finding->snapshot;
    bool counted = snapshot && finding->loop && snapshot->loop == finding->loop->id;
    wo_json_maybe(out, "counted_at", counted, counted ? snapshot->iteration : 0);
    wo_write_loop(out, "loop", finding->process, finding->loop);
    write_forecast(out, finding);
    wo_write_history(out, finding);
    if (finding->kind == WO_OUT_OF_MEMORY) write_error(out, finding);
    wo_json_int(out, "process", finding->process - processes);
    wo_json_open(out, "processes", '[');
    WO_EACH (process, finding->processes) wo_json_int(out, NULL, *process - processes);
    wo_json_close(out, ']');
    wo_json_close(out, '}');
}
