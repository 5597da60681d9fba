#include "engine/json/history.h"

#include <math.h>

#include "engine/blame.h"
#include "engine/json/common.h"

enum { MOST_READINGS = 128 };

/* What the holders had at a heap snapshot, and what the whole process had then. */
typedef struct {
    int64_t elapsed_us;
    double held, whole;
} reading;

typedef struct {
    int sum; /* WO_SUM_TENSOR_BYTES or WO_SUM_HOST_BYTES */
    reading at[MOST_READINGS];
    int len;
} readings;

static double level(const wo_timeline_row *point, int sum) {
    return (double)(sum == WO_SUM_TENSOR_BYTES ? point->tensors : point->host);
}

static bool is_part_of(const wo_finding *finding, const wo_holder_row *holder) {
    for (int i = 0; i < WO_MOST_COHOLDERS; i++)
        if (finding->coholders[i] && wo_same_holder(finding->coholders[i], holder)) return true;
    return wo_same_holder(finding->holder, holder);
}

static const wo_timeline_row *point_near(const wo_recording *recording, int64_t elapsed_us) {
    const wo_timeline_row *point = recording->timeline.at;
    while (point < &WO_LAST(recording->timeline) && point->elapsed_us < elapsed_us) point++;
    return point;
}

static void take_readings(readings *self, const wo_finding *finding) {
    const wo_recording *recording = &finding->process->recording;
    WO_EACH (snapshot, recording->snapshots) {
        if (snapshot - recording->snapshots.at == MOST_READINGS) break;
        double held = 0;
        WO_EACH (holder, recording->holders)
            if (holder->snapshot == snapshot->id && is_part_of(finding, holder))
                held += (double)holder->sum[self->sum];
        if (held <= 0) continue;
        double whole = level(point_near(recording, snapshot->elapsed_us), self->sum);
        self->at[self->len++] = (reading){snapshot->elapsed_us, held, whole};
    }
}

/* Heap snapshots are few. Between them the holders move with the whole, by the share of its rise
 * that they had from the first to the last. */
static double estimate(const readings *self, const wo_timeline_row *point) {
    if (!self->len) return 0;
    const reading *first = self->at, *last = first + self->len - 1, *before = first;
    while (before < last && before[1].elapsed_us <= point->elapsed_us) before++;
    double rise = last->whole - first->whole, whole = level(point, self->sum);
    double share = rise > 0 ? fmax(fmin((last->held - first->held) / rise, 1), 0) : 1;
    return fmax(fmin(before->held + share * (whole - before->whole), whole), 0);
}

void wo_write_history(wo_buffer *out, const wo_finding *finding) {
    const wo_recording *recording = &finding->process->recording;
    readings tensors = {.sum = WO_SUM_TENSOR_BYTES}, host = {.sum = WO_SUM_HOST_BYTES};
    if (finding->holder && !wo_is_note(finding) && !finding->reserve && !finding->resident &&
        wo_rate(finding) > 0 && recording->timeline.len) {
        take_readings(&tensors, finding);
        take_readings(&host, finding);
    }
    wo_json_open(out, "history", '[');
    WO_EACH (point, recording->timeline) {
        if (!tensors.len && !host.len) break;
        wo_json_open(out, NULL, '{');
        wo_json_int(out, "tensors", wo_whole(estimate(&tensors, point)));
        wo_json_int(out, "host", wo_whole(estimate(&host, point)));
        wo_json_close(out, '}');
    }
    wo_json_close(out, ']');
}

static void write_event(wo_buffer *out, const char *kind, int64_t elapsed_us, int64_t took_us) {
    wo_json_open(out, NULL, '{');
    wo_json_text(out, "kind", kind);
    wo_json_int(out, "ms", elapsed_us / 1000);
    wo_json_int(out, "took_ms", took_us / 1000);
    wo_json_close(out, '}');
}

void wo_write_events(wo_buffer *out, const wo_recorded *process) {
    wo_json_open(out, "events", '[');
    WO_EACH (snapshot, process->recording.snapshots)
        write_event(out, "census", snapshot->elapsed_us, snapshot->took_us);
    WO_EACH (error, process->recording.ooms)
        write_event(out, "out-of-memory", error->elapsed_us, 0);
    wo_json_close(out, ']');
}
