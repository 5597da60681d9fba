#include "engine/history.h"

#include <math.h>

#include "engine/blame.h"
#include "engine/writing.h"

enum { MOST_READINGS = 128 };

/* What the holders had at a census, and what the whole process had then. */
typedef struct {
    int64_t elapsed_us;
    double held, whole;
} reading;

typedef struct {
    int sum; /* WO_SUM_TENSOR_BYTES or WO_SUM_HOST_BYTES */
    reading at[MOST_READINGS];
    int len;
} readings;

static double level(const wo_moment_row *moment, int sum) {
    return (double)(sum == WO_SUM_TENSOR_BYTES ? moment->tensors : moment->host);
}

static bool is_part_of(const wo_finding *finding, const wo_holder_row *holder) {
    for (int i = 0; i < WO_MOST_COHOLDERS; i++)
        if (finding->coholders[i] && wo_same_holder(finding->coholders[i], holder)) return true;
    return wo_same_holder(finding->holder, holder);
}

static const wo_moment_row *moment_near(const wo_recording *recording, int64_t elapsed_us) {
    const wo_moment_row *moment = recording->moments.at;
    while (moment < &WO_LAST(recording->moments) && moment->elapsed_us < elapsed_us) moment++;
    return moment;
}

static void take_readings(readings *self, const wo_finding *finding) {
    const wo_recording *recording = &finding->process->recording;
    WO_EACH (census, recording->censuses) {
        if (census - recording->censuses.at == MOST_READINGS) break;
        double held = 0;
        WO_EACH (holder, recording->holders)
            if (holder->census == census->id && is_part_of(finding, holder))
                held += (double)holder->sum[self->sum];
        if (held <= 0) continue;
        double whole = level(moment_near(recording, census->elapsed_us), self->sum);
        self->at[self->len++] = (reading){census->elapsed_us, held, whole};
    }
}

/* Censuses are few. Between them the holders move with the whole, by the share of its rise that
 * they had from the first to the last. */
static double estimate(const readings *self, const wo_moment_row *moment) {
    if (!self->len) return 0;
    const reading *first = self->at, *last = first + self->len - 1, *before = first;
    while (before < last && before[1].elapsed_us <= moment->elapsed_us) before++;
    double rise = last->whole - first->whole, whole = level(moment, self->sum);
    double share = rise > 0 ? fmax(fmin((last->held - first->held) / rise, 1), 0) : 1;
    return fmax(fmin(before->held + share * (whole - before->whole), whole), 0);
}

void wo_write_history(wo_buffer *out, const wo_finding *finding) {
    const wo_recording *recording = &finding->process->recording;
    readings tensors = {.sum = WO_SUM_TENSOR_BYTES}, host = {.sum = WO_SUM_HOST_BYTES};
    if (finding->holder && !wo_is_note(finding) && wo_rate(finding) > 0 && recording->moments.len) {
        take_readings(&tensors, finding);
        take_readings(&host, finding);
    }
    wo_json_open(out, "history", '[');
    WO_EACH (moment, recording->moments) {
        if (!tensors.len && !host.len) break;
        wo_json_open(out, NULL, '{');
        wo_json_int(out, "tensors", wo_whole(estimate(&tensors, moment)));
        wo_json_int(out, "host", wo_whole(estimate(&host, moment)));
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
    WO_EACH (census, process->recording.censuses)
        write_event(out, "census", census->elapsed_us, census->took_us);
    WO_EACH (error, process->recording.ooms)
        write_event(out, "out-of-memory", error->elapsed_us, 0);
    wo_json_close(out, ']');
}
