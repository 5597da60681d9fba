#include "fit/placement.h"

int64_t wo_busiest_card(const wo_recording *recording) {
    wo_device_row busiest = {0};
    WO_EACH (row, recording->devices)
        if (row->device && row->peak > busiest.peak) busiest = *row;
    return busiest.device;
}

static int64_t part_of(const wo_life_row *life, int64_t work_tick) {
    if (life->role > 0 && life->role < WO_PARTS) return life->role;
    if (life->born <= work_tick) return WO_PART_OTHER;
    if (life->end == WO_FREED_BY_ITS_OPERATION) return WO_PART_TEMPORARIES;
    if (life->flags & WO_BLOCK_BACKWARD)
        return life->end == WO_FREED_IN_BACKWARD ? WO_PART_TEMPORARIES : WO_PART_GRADIENTS;
    if (life->flags & WO_BLOCK_OPTIMIZER)
        return life->freed ? WO_PART_TEMPORARIES : WO_PART_OPTIMIZER;
    return life->flags & (WO_BLOCK_FORWARD | WO_BLOCK_TRACKED) ? WO_PART_ACTIVATIONS
                                                               : WO_PART_INPUTS;
}

static bool is_on_card(const wo_life_row *life, unsigned kind, int64_t work_tick,
                       wo_reading reading) {
    if (life->role) return true;
    if (kind & WO_CALL_IMPORT) return false;
    if (kind & WO_CALL_LOADER && !(kind & WO_CALL_NAMES_DEVICE)) {
        bool batch = kind & WO_CALL_COLLATE || life->flags & WO_BLOCK_SHARED;
        return batch && reading != WO_LOW;
    }
    if (life->born <= work_tick) {
        /* A model is built, and data prepared, on the host: only the results are moved. */
        if (life->freed && life->freed <= work_tick) return false;
        if (kind & WO_CALL_MODULE) return true;
        return reading == WO_HIGH || (reading == WO_LIKELY && kind & WO_CALL_NAMES_DEVICE);
    }
    if (reading != WO_LOW || life->flags & WO_BLOCK_OPTIMIZER) return true;
    /* Kernels differ most in their scratch space. */
    return part_of(life, work_tick) != WO_PART_TEMPORARIES;
}

wo_plan wo_place_tensors(const wo_recording *recording, const wo_calls *calls, int64_t device,
                         wo_reading reading) {
    wo_plan plan = {0};
    int64_t work_tick = recording->trials.at[0].work_tick;
    WO_EACH (traced, recording->lives) {
        if (traced->device != device || traced->size <= 0) continue;
        wo_life_row life = *traced;
        life.role = part_of(traced, work_tick);
        if (!device && !is_on_card(traced, wo_call_kind(calls, life.site), work_tick, reading)) {
            if (life.born <= work_tick && !life.freed) plan.left_on_host += life.size;
            life.size = -life.size;
        }
        WO_PUSH(plan.lives, life);
    }
    return plan;
}
