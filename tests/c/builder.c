#include "builder.h"

#include "engine/diagnosis.h"

enum { MOST_PROCESSES = 4 };

test_job job;

static wo_recorded opened[MOST_PROCESSES];
static wo_findings findings;
static wo_buffer output;

wo_text text(const char *string) { return wo_intern(&job.recording, string); }

wo_site_row *add_site(const char *file, int64_t line, int64_t caller) {
    bool own = !strcmp(file, "train.py");
    wo_site_row site = {.id = (int64_t)job.recording.sites.len + 1,
                        .parent = caller,
                        .file = text(file),
                        .function = text("main"),
                        .line = line,
                        .flags = own ? WO_SITE_USER : 0,
                        .loop = caller ? 0 : 1};
    WO_PUSH(job.recording.sites, site);
    return &WO_LAST(job.recording.sites);
}

void start(void) {
    wo_recording *recording = &job.recording;
    wo_recording_free(recording);
    *recording = (wo_recording){0};
    WO_PUSH(recording->processes,
            (wo_process_row){
                .rank = -1, .state = WO_EXITED, .forwards = ITERATIONS, .backwards = ITERATIONS});
    WO_PUSH(recording->loops, (wo_loop_row){.id = 1,
                                            .site = LOOP_SITE,
                                            .line = LOOP_LINE,
                                            .iterations = ITERATIONS,
                                            .runs = 1,
                                            .longest_run = ITERATIONS,
                                            .working_iterations = ITERATIONS,
                                            .backward_iterations = ITERATIONS,
                                            .last_tick = 1000,
                                            .busy_us = ITERATIONS * 1000000L,
                                            .forwards = ITERATIONS,
                                            .backwards = ITERATIONS});
    WO_PUSH(recording->snapshots, (wo_heap_snapshot_row){.id = 1,
                                                         .loop = 1,
                                                         .tick = 500,
                                                         .iteration = 50,
                                                         .run_iteration = 50,
                                                         .baseline_tick = 400,
                                                         .complete = 1,
                                                         .site = MADE_SITE});
    WO_PUSH(recording->spans, (wo_span_row){.snapshot = 1, .loop = 1, .iterations = COMPARED});
    WO_PUSH(recording->devices, (wo_device_row){.peak = 100 * WO_MIB});
    add_site("train.py", LOOP_LINE, 0);
    job.made = add_site("train.py", MADE_LINE, 0);
    add_site("train.py", WATCHED_LINE, 0);
    job.process = recording->processes.at;
    job.loop = recording->loops.at;
    job.snapshot = recording->snapshots.at;
    job.device = recording->devices.at;
}

void rise_until(int metric, int64_t rate, int64_t end) {
    size_t kept = 0;
    WO_EACH (row, job.recording.marks)
        if (row->metric != metric) job.recording.marks.at[kept++] = *row;
    job.recording.marks.len = kept;
    wo_trend trend = {0};
    for (int64_t iteration = 0; iteration <= end; iteration++)
        wo_trend_add(&trend, iteration, iteration * rate, 1);
    for (const wo_high_water_mark *mark = trend.marks; mark < trend.marks + trend.len; mark++)
        WO_PUSH(job.recording.marks, (wo_high_water_row){1, metric, mark->ordinal, mark->iteration,
                                                         mark->level, mark->pause, 0});
}

void rise(int metric, int64_t rate) { rise_until(metric, rate, job.loop->iterations); }

wo_holder_row *add_holder(const char *path, int64_t tensor_rate, int64_t host_rate) {
    int64_t items = job.snapshot->iteration;
    wo_holder_row holder = {
        .snapshot = 1,
        .flags = WO_HOLDER_MULTIPLIES,
        .path = text(path),
        .count = items,
        .sum = {[WO_SUM_TENSOR_BYTES] = items * tensor_rate,
                [WO_SUM_HOST_BYTES] = items * host_rate},
        .gain = {[WO_SUM_TENSOR_BYTES] = COMPARED * tensor_rate,
                 [WO_SUM_HOST_BYTES] = COMPARED * host_rate},
        .storages = tensor_rate ? items : 0,
        .tensor_iterations = tensor_rate ? items : 0,
        .made_site = MADE_SITE,
        .watched_site = WATCHED_SITE,
        .oldest_birth = 1,
    };
    WO_PUSH(job.recording.holders, holder);
    return &WO_LAST(job.recording.holders);
}

wo_holder_row *start_leak(int64_t tensor_rate, int64_t host_rate) {
    start();
    rise(WO_METRIC_TENSORS, tensor_rate);
    rise(WO_METRIC_HOST, host_rate);
    return add_holder("kept[*]", tensor_rate, host_rate);
}

void evaluate_only(void) {
    job.loop->backward_iterations = job.loop->backwards = job.process->backwards = 0;
}

/* Through the writer and the reader, as the engine gets any recording. */
static void open_all(const wo_recording *recordings, size_t count) {
    assert_in_range(count, 1, MOST_PROCESSES);
    wo_findings_free(&findings);
    for (size_t i = 0; i < count; i++) {
        wo_recorded_free(&opened[i]);
        opened[i] = (wo_recorded){0};
        output.len = 0;
        wo_recording_encode(&recordings[i], &output);
        assert_null(wo_recorded_open(&opened[i], output.at, output.len));
    }
    output.len = 0;
}

const wo_findings *diagnose_all(const wo_recording *recordings, size_t count) {
    open_all(recordings, count);
    findings = wo_diagnose(opened, count);
    return &findings;
}

const wo_finding *first_finding(void) {
    assert_true(diagnose_all(&job.recording, 1)->len);
    return findings.at;
}

const char *kinds(void) {
    diagnose_all(&job.recording, 1);
    WO_EACH (finding, findings)
        wo_buffer_print(&output, "%s%s", output.len ? " " : "", wo_kind_name(finding->kind));
    return wo_buffer_text(&output);
}

const char *report_for(wo_ending ending) {
    open_all(&job.recording, 1);
    wo_write_report(&output, opened, 1, ending);
    for (size_t i = 0; i < output.len; i++)
        if (output.at[i] == '"') output.at[i] = '\'';
    return output.at;
}

const char *report(void) { return report_for((wo_ending){.ended = true}); }
