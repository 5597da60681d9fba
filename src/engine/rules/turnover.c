/* After attaching, the sampler never sees an older block go. So a full cache that replaces its old
 * entries adds to host memory as a leak does. Heap snapshots tell them apart where a holder has the
 * bytes, and for the rest only resident memory can. */
#include "analysis/thresholds.h"
#include "engine/rules/rules.h"

typedef struct {
    double host, resident;
} floors;

/* The lowest levels in one quarter of the timeline, which leaves out what a step needs. */
static floors floors_of(const wo_recorded *process, size_t quarter) {
    const wo_recording *recording = &process->recording;
    bool tensors_are_resident = true;
    WO_EACH (device, recording->devices) tensors_are_resident &= !device->device;
    size_t count = recording->timeline.len, first = quarter * count / 4;
    floors lowest = {0};
    for (size_t i = first; i < (quarter + 1) * count / 4; i++) {
        const wo_timeline_row *point = &recording->timeline.at[i];
        floors here = {(double)point->host,
                       (double)point->resident -
                           (tensors_are_resident ? (double)point->tensors : 0)};
        lowest = i == first ? here
                            : (floors){WO_MIN(lowest.host, here.host),
                                       WO_MIN(lowest.resident, here.resident)};
    }
    return lowest;
}

/* The first half has the probe's own tables filling up. */
static bool resident_memory_followed(const wo_recorded *process) {
    floors early = floors_of(process, 2), late = floors_of(process, 3);
    double rise = late.host - early.host;
    return early.host > 0 && rise > 0 &&
           late.resident - early.resident >= WO_ATTACHED_RESIDENT_SHARE * rise;
}

void wo_drop_turnover(const wo_recorded *process, wo_findings *findings) {
    if (!process->row.attached || resident_memory_followed(process)) return;
    size_t kept = 0;
    WO_EACH (finding, *findings)
        if (!finding->holder || finding->holder->root != WO_ROOT_NONE ||
            finding->host_rate <= finding->tensor_rate)
            findings->at[kept++] = *finding;
    findings->len = kept;
}
