#include "engine/process.h"

static uint64_t id_key(int64_t id) { return wo_hash_pair((uint64_t)id, 0); }

static uint64_t line_key(const char *file, int64_t line) {
    return wo_hash_bytes((uint64_t)line, file, file ? strlen(file) : 0);
}

const char *wo_recorded_open(wo_recorded *process, const void *bytes, size_t size) {
    const wo_recording *recording = &process->recording;
    const char *error = wo_recording_decode(&process->recording, bytes, size);
    if (error) return error;
    if (recording->processes.len != 1) return "it describes no process";
    process->row = recording->processes.at[0];
    WO_EACH (site, recording->sites)
        *wo_map_slot(&process->sites, id_key(site->id)) = (uintptr_t)site;
    WO_EACH (loop, recording->loops)
        *wo_map_slot(&process->loops, id_key(loop->id)) = (uintptr_t)loop;
    WO_EACH (line, recording->lines)
        *wo_map_slot(&process->lines, line_key(wo_text_of(process, line->file), line->line)) =
            (uint64_t)line->source;
    return NULL;
}

void wo_recorded_free(wo_recorded *process) {
    wo_recording_free(&process->recording);
    wo_map_free(&process->sites);
    wo_map_free(&process->loops);
    wo_map_free(&process->lines);
}

const char *wo_text_of(const wo_recorded *process, wo_text text) {
    return wo_string(&process->recording, text);
}

const wo_site_row *wo_find_site(const wo_recorded *process, int64_t id) {
    return id ? (const wo_site_row *)(uintptr_t)wo_map_get(&process->sites, id_key(id)) : NULL;
}

const wo_loop_row *wo_find_loop(const wo_recorded *process, int64_t id) {
    return id ? (const wo_loop_row *)(uintptr_t)wo_map_get(&process->loops, id_key(id)) : NULL;
}

const wo_heap_snapshot_row *wo_find_heap_snapshot(const wo_recorded *process, int64_t id) {
    WO_EACH (snapshot, process->recording.snapshots)
        if (snapshot->id == id) return snapshot;
    return NULL;
}

const wo_device_row *wo_find_device(const wo_recorded *process, int64_t device) {
    WO_EACH (row, process->recording.devices)
        if (row->device == device) return row;
    return NULL;
}

const char *wo_source_line(const wo_recorded *process, const char *file, int64_t line) {
    return wo_text_of(process, (wo_text)wo_map_get(&process->lines, line_key(file, line)));
}

const wo_site_row *wo_caller(const wo_recorded *process, const wo_site_row *site) {
    return site->parent < site->id ? wo_find_site(process, site->parent) : NULL;
}

const wo_site_row *wo_outside_kernel(const wo_recorded *process, const wo_site_row *site) {
    for (const wo_site_row *frame = site; frame; frame = wo_caller(process, frame))
        if (frame->flags & WO_SITE_KERNEL && wo_caller(process, frame))
            site = wo_caller(process, frame);
    return site;
}

const wo_site_row *wo_user_site(const wo_recorded *process, const wo_site_row *site) {
    site = wo_outside_kernel(process, site);
    const wo_site_row *outside_torch = NULL;
    for (const wo_site_row *frame = site; frame; frame = wo_caller(process, frame)) {
        const char *file = wo_text_of(process, frame->file);
        if (frame->flags & WO_SITE_USER) return frame;
        if (!outside_torch && file && !strstr(file, "/torch/")) outside_torch = frame;
    }
    return outside_torch ? outside_torch : site;
}

wo_place wo_site_place(const wo_recorded *process, const wo_site_row *site) {
    if (!site) return (wo_place){0};
    return (wo_place){wo_text_of(process, site->file), wo_text_of(process, site->function),
                      site->line};
}

wo_place wo_waiting_place(const wo_recorded *process, const wo_holder_row *holder) {
    return (wo_place){wo_text_of(process, holder->store_file),
                      wo_text_of(process, holder->store_function), holder->store_line};
}

wo_place wo_loop_place(const wo_recorded *process, const wo_loop_row *loop) {
    wo_place place = wo_site_place(process, loop ? wo_find_site(process, loop->site) : NULL);
    if (loop) place.line = loop->line;
    return place;
}

bool wo_same_text(const char *a, const char *b) { return a && b ? strcmp(a, b) == 0 : a == b; }

bool wo_same_place(wo_place a, wo_place b) {
    return a.line == b.line && wo_same_text(a.file, b.file);
}

wo_trend wo_loop_trend(const wo_recorded *process, const wo_loop_row *loop, int metric) {
    wo_trend trend = {0};
    if (!loop) return trend; /* a damaged recording may name one that it does not have */
    WO_EACH (row, process->recording.marks) {
        if (row->loop != loop->id || row->metric != metric || trend.len == WO_MARKS) continue;
        trend.marks[trend.len++] =
            (wo_high_water_mark){row->ordinal, row->iteration, row->level, row->pause};
        trend.falls = row->falls;
    }
    return trend;
}

wo_verdict wo_loop_verdict(const wo_recorded *process, const wo_loop_row *loop, int metric) {
    wo_trend trend = wo_loop_trend(process, loop, metric);
    wo_verdict verdict = wo_trend_judge(&trend, loop->iterations);
    if (verdict.course == WO_RISING || !wo_trend_leaps(&trend, metric, loop->iterations))
        return verdict;
    double rise = (double)wo_trend_top(&trend).level - (double)trend.marks[0].level;
    return (wo_verdict){WO_RISING, rise / WO_MAX((double)loop->iterations - 1, 1), true};
}

double wo_iterations_in(const wo_recorded *process, const wo_heap_snapshot_row *snapshot,
                        const wo_loop_row *loop) {
    WO_EACH (span, process->recording.spans)
        if (span->snapshot == snapshot->id && span->loop == loop->id)
            return (double)WO_MAX(span->iterations, 0);
    return 0;
}
