#include "fit/placement.h"

int64_t wo_busiest_gpu(const wo_recording *recording) {
    wo_device_row busiest = {0};
    WO_EACH (row, recording->devices)
        if (row->device && row->peak > busiest.peak) busiest = *row;
    return busiest.device || !recording->ooms.len ? busiest.device : recording->ooms.at[0].device;
}

static int64_t part_of(const wo_allocation_row *allocation, int64_t work_tick) {
    if (allocation->role > 0 && allocation->role < WO_PARTS) return allocation->role;
    if (allocation->born <= work_tick) return WO_PART_OTHER;
    if (allocation->end == WO_FREED_BY_ITS_OPERATION) return WO_PART_TEMPORARIES;
    if (allocation->flags & WO_BLOCK_BACKWARD)
        return allocation->end == WO_FREED_IN_BACKWARD ? WO_PART_TEMPORARIES : WO_PART_GRADIENTS;
    if (allocation->flags & WO_BLOCK_OPTIMIZER)
        return allocation->freed ? WO_PART_TEMPORARIES : WO_PART_OPTIMIZER;
    return allocation->flags & (WO_BLOCK_FORWARD | WO_BLOCK_TRACKED) ? WO_PART_ACTIVATIONS
                                                                     : WO_PART_INPUTS;
}

/* The first batch is made before a model first runs, as a data set is, but goes with its step. */
static bool is_first_batch(const wo_allocation_row *allocation, const wo_recording *recording) {
    int64_t work_tick = recording->fit_runs.at[0].work_tick;
    return !allocation->role && allocation->born <= work_tick && allocation->freed > work_tick &&
           recording->steps.len > 2 && allocation->freed <= recording->steps.at[1].tick;
}

static bool is_on_gpu(const wo_allocation_row *allocation, unsigned kind, int64_t work_tick,
                      wo_reading reading) {
    if (allocation->role) return true;
    if (kind & WO_CALL_IMPORT) return false;
    if (kind & WO_CALL_LOADER && !(kind & WO_CALL_NAMES_DEVICE)) {
        bool batch = kind & WO_CALL_COLLATE || allocation->flags & WO_BLOCK_SHARED;
        return batch && reading != WO_LOW;
    }
    if (allocation->born <= work_tick) {
        /* A model is built, and data prepared, on the host: only the results are moved. */
        if (allocation->freed && allocation->freed <= work_tick) return false;
        if (kind & WO_CALL_MODULE) return true;
        return reading == WO_HIGH || (reading == WO_LIKELY && kind & WO_CALL_NAMES_DEVICE);
    }
    if (reading != WO_LOW || allocation->flags & WO_BLOCK_OPTIMIZER) return true;
    /* Kernels differ most in their scratch space. */
    return part_of(allocation, work_tick) != WO_PART_TEMPORARIES;
}

wo_plan wo_place_tensors(const wo_recording *recording, const wo_calls *calls, int64_t device,
                         wo_reading reading) {
    wo_plan plan = {0};
    int64_t work_tick = recording->fit_runs.at[0].work_tick;
    WO_EACH (traced, recording->allocations) {
        if (traced->device != device || traced->size <= 0) continue;
        wo_allocation_row allocation = *traced;
        allocation.role =
            is_first_batch(traced, recording) ? WO_PART_INPUTS : part_of(traced, work_tick);
        if (!device &&
            !is_on_gpu(traced, wo_call_kind(calls, allocation.site), work_tick, reading)) {
            if (allocation.born <= work_tick && !allocation.freed)
                plan.left_on_host += allocation.size;
            allocation.size = -allocation.size;
        }
        WO_PUSH(plan.allocations, allocation);
    }
    return plan;
}
