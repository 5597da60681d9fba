#include "engine/waste.h"

static int larger_first(const void *left, const void *right) {
    return WO_ORDER(((const wo_waste_row *)right)->bytes, ((const wo_waste_row *)left)->bytes);
}

static bool counts(const wo_waste_row *waste, double whole) {
    double share = waste->kind == WO_WASTE_REDUCED ? WO_REDUCED_SHARE : WO_REMEDY_SHARE;
    return (uint64_t)waste->kind < WO_WASTES && waste->bytes > 0 &&
           (double)waste->bytes >= share * whole;
}

wo_wastes wo_waste_at_peak(const wo_recorded *process, const wo_device_row *device,
                           bool succeeded) {
    const wo_recording *recording = &process->recording;
    /* A job that was cut off, or still runs, may have its backward() to come. */
    bool is_final = recording->ooms.len
                        ? recording->failures.len && !recording->failures.at[0].trains
                        : succeeded && process->row.state == WO_EXITED;
    wo_wastes found = {0};
    WO_EACH (waste, recording->peak_wastes)
        if (waste->device == device->device && counts(waste, (double)device->peak) &&
            (waste->kind != WO_WASTE_GRAPH || is_final))
            WO_PUSH(found, *waste);
    WO_SORT(found, larger_first);
    return found;
}

wo_wastes wo_waste_at_error(const wo_recorded *process) {
    wo_wastes found = {0};
    const wo_oom_row *error = process->recording.ooms.at;
    WO_EACH (waste, process->recording.error_wastes)
        if (error && counts(waste, (double)error->allocated + (double)error->requested))
            WO_PUSH(found, *waste);
    WO_SORT(found, larger_first);
    return found;
}

bool wo_is_notable_waste(const wo_waste_row *waste, const wo_device_row *device) {
    double share = waste->kind == WO_WASTE_REDUCED ? WO_REDUCED_NOTE_SHARE : WO_WASTE_NOTE_SHARE;
    return waste->bytes >= WO_WASTE_NOTE_BYTES &&
           (double)waste->bytes >= share * (double)device->peak;
}
