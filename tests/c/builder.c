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
                                            .passes = ITERATIONS,
                                            .runs = 1,
                                            .longest_run = ITERATIONS,
                                            .working_passes = ITERATIONS,
                                            .backward_passes = ITERATIONS,
                                            .last_tick = 1000,
                                            .busy_us = ITERATIONS * 1000000L,
                                            .forwards = ITERATIONS,
                                            .backwards = ITERATIONS});
    WO_PUSH(recording->censuses, (wo_census_row){.id = 1,
                                                 .loop = 1,
                                                 .tick = 500,
                                                 .pass = 50,
                                                 .run_pass = 50,
                                                 .baseline_tick = 400,
                                                 .complete = 1,
                                                 .site = MADE_SITE});
    WO_PUSH(recording->spans, (wo_span_row){.census = 1, .loop = 1, .passes = COMPARED});
    WO_PUSH(recording->devices, (wo_device_row){.peak = 100 * WO_MIB});
    add_site("train.py", LOOP_LINE, 0);
    job.made = add_site("train.py", MADE_LINE, 0);
    add_site("train.py", WATCHED_LINE, 0);
    job.process = recording->processes.at;
    job.loop = recording->loops.at;
    job.census = recording->censuses.at;
    job.device = recording->devices.at;
}

void rise_until(int gauge, int64_t rate, int64_t end) {
    size_t kept = 0;
    WO_EACH (row, job.recording.stairs)
        if (row->gauge != gauge) job.recording.stairs.at[kept++] = *row;
    job.recording.stairs.len = kept;
    wo_trend trend = {0};
    for (int64_t pass = 0; pass <= end; pass++) wo_trend_add(&trend, pass, pass * rate, 1);
    for (const wo_stair *stair = trend.stairs; stair < trend.stairs + trend.len; stair++)
        WO_PUSH(job.recording.stairs, (wo_stair_row){1, gauge, stair->ordinal, stair->pass,
                                                     stair->level, stair->pause, 0});
}

void rise(int gauge, int64_t rate) { rise_until(gauge, rate, job.loop->passes); }

wo_holder_row *add_holder(const char *path, int64_t tensor_rate, int64_t host_rate) {
    int64_t items = job.census->pass;
    wo_holder_row holder = {
        .census = 1,
        .flags = WO_HOLDER_MULTIPLIES,
        .path = text(path),
        .count = items,
        .sum = {[WO_SUM_TENSOR_BYTES] = items * tensor_rate,
                [WO_SUM_HOST_BYTES] = items * host_rate},
        .gain = {[WO_SUM_TENSOR_BYTES] = COMPARED * tensor_rate,
                 [WO_SUM_HOST_BYTES] = COMPARED * host_rate},
        .storages = tensor_rate ? items : 0,
        .tensor_passes = tensor_rate ? items : 0,
        .made_site = MADE_SITE,
        .watched_site = WATCHED_SITE,
        .oldest_birth = 1,
    };
    WO_PUSH(job.recording.holders, holder);
    return &WO_LAST(job.recording.holders);
}

wo_holder_row *start_leak(int64_t tensor_rate, int64_t host_rate) {
    start();
    rise(WO_GAUGE_TENSORS, tensor_rate);
    rise(WO_GAUGE_HOST, host_rate);
    return add_holder("kept[*]", tensor_rate, host_rate);
}

void evaluate_only(void) {
    job.loop->backward_passes = job.loop->backwards = job.process->backwards = 0;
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
