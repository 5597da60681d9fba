#include "engine/report.h"

#include <signal.h>

#include "analysis/thresholds.h"
#include "engine/diagnosis.h"
#include "engine/json/common.h"
#include "engine/json/finding.h"
#include "engine/json/gaps.h"
#include "engine/json/history.h"
#include "engine/json/inventory.h"
#include "engine/json/owners.h"
#include "engine/json/packages.h"
#include "engine/json/peak.h"
#include "engine/rules/rules.h"

enum { REPORT_FORMAT = 1, MOST_NOTES = 6, MOST_TIMELINES = 16 };

/* A rank's error may be caught and passed on by its launcher. Then it ran no step after it. */
static bool died_of_memory(const wo_recorded *process, bool job_failed) {
    const wo_process_row *row = &process->row;
    if (row->state == WO_DIED_OF_MEMORY) return true;
    return job_failed && process->recording.ooms.len &&
           process->recording.ooms.at[0].work == row->forwards + row->backwards;
}

static void write_end(wo_buffer *out, const wo_recorded *processes, size_t count,
                      wo_ending ending) {
    bool ran_out = false, killed = ending.status == -SIGKILL, all_exited = count, detached = false;
    for (const wo_recorded *process = processes; process < processes + count; process++) {
        ran_out |= died_of_memory(process, ending.status);
        killed |= process->row.state == WO_RUNNING && (ending.status || !ending.ended);
        all_exited &= process->row.state != WO_RUNNING;
        detached |= process->row.state == WO_DETACHED ||
                    (process->row.attached && process->row.state == WO_STOPPED);
    }
    bool by_kernel = ending.oom_killed && killed && !ending.running;
    const char *how = ending.status < 0 ? "signal" : "exit";
    if (!ending.ended && !all_exited) how = "unknown";
    if (detached) how = "detached";
    if (ran_out || by_kernel) how = "out-of-memory";
    wo_json_open(out, "end", '{');
    wo_json_text(out, "how", ending.running ? "running" : how);
    wo_json_maybe(out, "status", ending.ended && ending.status >= 0, ending.status);
    wo_json_maybe(out, "signal", ending.ended && ending.status < 0, -ending.status);
    wo_json_bool(out, "oom_killer", by_kernel);
    wo_json_close(out, '}');
}

static void write_findings(wo_buffer *out, const wo_findings *findings,
                           const wo_recorded *processes, bool notes) {
    int written = 0;
    wo_json_open(out, notes ? "notes" : "findings", '[');
    WO_EACH (finding, *findings)
        if (wo_is_note(finding) == notes && (!notes || written++ < MOST_NOTES))
            wo_write_finding(out, finding, processes);
    wo_json_close(out, ']');
}

/* Training comes before running a model, and that before anything else; then the most iterations.
 */
static double merit(const wo_recorded *process, const wo_loop_row *loop) {
    double iterations = (double)loop->iterations + (double)loop->runs;
    if (loop->inner || (!wo_runs_model(loop) && (process->row.forwards || process->row.backwards)))
        return 0;
    if (iterations < WO_JUDGED_ITERATIONS) return iterations;
    bool is_brief = loop->parent && loop->iterations < WO_BRIEF_RUN_ITERATIONS * loop->runs;
    return (is_brief ? WO_JUDGED_ITERATIONS : iterations) + (wo_runs_backward(loop) ? 1e15 : 0);
}

static void write_step(wo_buffer *out, const wo_recorded *processes, size_t count) {
    const wo_recorded *owner = processes;
    const wo_loop_row *step = NULL;
    double best = 0;
    for (const wo_recorded *process = processes; process < processes + count; process++)
        WO_EACH (loop, process->recording.loops) {
            if (merit(process, loop) <= best) continue;
            best = merit(process, loop);
            step = loop;
            owner = process;
        }
    if (step)
        wo_write_loop(out, "loop", owner, step);
    else
        wo_json_null(out, "loop");
    bool leapt = step && wo_last_comparison(owner, step) &&
                 wo_loop_verdict(owner, step, WO_METRIC_TENSORS).is_short;
    wo_json_bool(out, "judged", best >= WO_JUDGED_ITERATIONS || leapt);
}

/* The loops that ran for long enough to tell whether another run did the same work. */
static void write_loops(wo_buffer *out, const wo_recorded *processes, size_t count) {
    wo_json_open(out, "loops", '[');
    for (const wo_recorded *process = processes; process < processes + count; process++)
        WO_EACH (loop, process->recording.loops)
            if (loop->iterations >= WO_LISTED_LOOP_ITERATIONS && wo_loop_place(process, loop).file)
                wo_write_loop(out, NULL, process, loop);
    wo_json_close(out, ']');
}

/* Resident memory since the first loop began, split into what the probe saw and what it did not:
 * pages touched for the first time, the allocator's own reserves, direct mappings. */
static void write_resident(wo_buffer *out, const wo_recorded *process) {
    const wo_process_row *row = &process->row;
    int64_t gain = row->resident_in_loop - row->resident_at_start;
    int64_t tensors = row->cpu_in_loop - row->cpu_at_start,
            host = row->host_in_loop - row->host_at_start;
    wo_json_open(out, "resident", '{');
    wo_json_int(out, "bytes", row->resident);
    wo_json_int(out, "growth", gain);
    wo_json_int(out, "tensor_growth", tensors);
    wo_json_int(out, "host_growth", host);
    wo_json_int(out, "unexplained_growth", gain - tensors - host);
    wo_json_close(out, '}');
}

static void write_timeline(wo_buffer *out, const wo_recorded *process, bool wanted) {
    wo_json_open(out, "timeline", '[');
    WO_EACH (point, process->recording.timeline) {
        if (!wanted) break;
        wo_json_open(out, NULL, '{');
        wo_json_int(out, "ms", point->elapsed_us / 1000);
        wo_json_int(out, "tensors", point->tensors);
        wo_json_int(out, "tensors_high", point->tensors_high);
        wo_json_int(out, "host", point->host);
        wo_json_int(out, "resident", point->resident);
        wo_json_int(out, "reserved", point->reserved);
        wo_json_close(out, '}');
    }
    wo_json_close(out, ']');
}

static void write_devices(wo_buffer *out, const wo_recorded *process) {
    wo_json_open(out, "devices", '[');
    WO_EACH (device, process->recording.devices) {
        wo_json_open(out, NULL, '{');
        wo_write_device(out, "device", device->device);
        wo_json_int(out, "allocated", device->live);
        wo_json_int(out, "peak", device->peak);
        wo_json_maybe(out, "reserved", device->device, device->reserved);
        wo_json_maybe(out, "peak_reserved", device->device, device->peak_reserved);
        wo_json_close(out, '}');
    }
    wo_json_close(out, ']');
}

static void write_process(wo_buffer *out, const wo_recorded *process, bool with_timeline) {
    const wo_process_row *row = &process->row;
    wo_json_open(out, NULL, '{');
    wo_json_text(out, "host", wo_text_of(process, row->host));
    wo_json_int(out, "pid", row->pid);
    wo_json_maybe(out, "rank", row->rank >= 0, row->rank);
    wo_json_bool(out, "worker", row->worker);
    wo_json_text(out, "python", wo_text_of(process, row->python));
    wo_json_text(out, "torch", wo_text_of(process, row->torch));
    wo_json_int(out, "started_ms", row->started_ms);
    wo_json_int(out, "elapsed_ms", row->elapsed_us / 1000);
    wo_json_bool(out, "finished", row->state != WO_RUNNING);
    wo_json_text(out, "stopped_because", wo_text_of(process, row->stop_reason));
    wo_json_int(out, "censuses", row->snapshots);
    wo_json_int(out, "census_ms", row->snapshot_us / 1000);
    wo_json_text(out, "census_failure", wo_text_of(process, row->snapshot_failure));
    write_devices(out, process);
    write_resident(out, process);
    write_timeline(out, process, with_timeline);
    wo_write_events(out, process);
    wo_write_inventory(out, process);
    wo_json_close(out, '}');
}

static bool leads_a_finding(const wo_findings *findings, const wo_recorded *process) {
    WO_EACH (finding, *findings)
        if (finding->process == process) return true;
    return false;
}

void wo_write_report(wo_buffer *out, const wo_recorded *processes, size_t count, wo_ending ending) {
    wo_findings findings = wo_diagnose(processes, count);
    wo_json_open(out, NULL, '{');
    wo_json_int(out, "format", REPORT_FORMAT);
    write_end(out, processes, count, ending);
    write_findings(out, &findings, processes, false);
    write_findings(out, &findings, processes, true);
    write_step(out, processes, count);
    write_loops(out, processes, count);
    wo_write_gaps(out, processes, count, &findings, ending.ended && !ending.status);
    wo_write_peak(out, processes, count, &findings,
                  ending.ended ? !ending.status : !ending.running);
    wo_write_packages(out, processes, count);
    wo_write_own_paths(out, processes, count);
    wo_json_open(out, "processes", '[');
    for (size_t i = 0; i < count; i++)
        write_process(out, &processes[i],
                      i < MOST_TIMELINES || leads_a_finding(&findings, &processes[i]));
    wo_json_close(out, ']');
    wo_json_close(out, '}');
    wo_findings_free(&findings);
}
