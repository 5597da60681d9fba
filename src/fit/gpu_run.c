#include "fit/gpu_run.h"

#include "fit/demand.h"
#include "fit/versions.h"

/* The first step to end after an error may be the one that failed. */
enum { STEPS_OF_A_RECOVERY = 2 };

static size_t steps_after(const wo_recording *recording, int64_t tick) {
    size_t steps = 0;
    WO_EACH (step, recording->steps) steps += step->tick > tick;
    return steps;
}

/* cuDNN catches the error of a workspace and tries a smaller one. Then the result that its
 * operation had just made outlives the next allocation, where an error that reached Python would
 * free it. */
static bool was_absorbed(const wo_recording *recording, const wo_oom_row *error) {
    if (recording->processes.at[0].state == WO_DIED_OF_MEMORY) return false;
    const wo_allocation_row *last = NULL;
    WO_EACH (block, recording->allocations) {
        if (block->device != error->device) continue;
        if (block->born > error->tick)
            return last && last->site == error->site &&
                   (!last->freed || last->freed >= block->born);
        last = block;
    }
    return false;
}

const wo_oom_row *wo_gpu_error(const wo_recording *recording) {
    const wo_oom_row *error = recording->ooms.len ? recording->ooms.at : NULL;
    if (!error || !error->device) return NULL;
    bool ran_on = recording->fit_runs.at[0].state != WO_FIT_RUN_RUNNING && recording->steps.len &&
                  error->tick > WO_LAST(recording->steps).tick;
    return ran_on || was_absorbed(recording, error) ? NULL : error;
}

bool wo_ran_out(const wo_recording *recording) {
    const wo_oom_row *error = wo_gpu_error(recording);
    return error && steps_after(recording, error->tick) < STEPS_OF_A_RECOVERY;
}

int64_t wo_peak_reserved(const wo_recording *recording, int64_t device) {
    WO_EACH (row, recording->devices)
        if (row->device == device) return row->peak_reserved;
    return 0;
}

int64_t wo_mark_workspaces(wo_plan *plan, const wo_recording *recording, int64_t chosen) {
    int64_t bytes[2] = {0}; /* of the program's thread, and of autograd's */
    for (size_t i = 0, row = 0; i < plan->allocations.len; i++) {
        wo_allocation_row *block = &plan->allocations.at[i];
        if (recording->steps.len && block->born > recording->steps.at[0].tick) break;
        while (recording->allocations.at[row].born != block->born) row++;
        bool sized = chosen < 0
                         ? block->size == WO_SMALL_WORKSPACE || block->size == WO_LARGE_WORKSPACE
                         : block->size == chosen;
        bool computed = block->flags & (WO_BLOCK_FORWARD | WO_BLOCK_TRACKED | WO_BLOCK_BACKWARD);
        int64_t *found = &bytes[(block->flags & WO_BLOCK_BACKWARD) != 0];
        if (!sized || !computed || block->freed || recording->allocations.at[row].role || *found)
            continue;
        block->role = WO_PART_OTHER;
        *found = block->size;
    }
    return bytes[0] + bytes[1];
}

/* Mapped files can be dropped from RAM, and a worker's batches are counted with the worker. */
static int64_t own_tensors_peak(const wo_recording *recording) {
    wo_plan plan = {0};
    WO_EACH (block, recording->allocations)
        if (!block->device && !(block->flags & WO_BLOCK_SHARED)) WO_PUSH(plan.allocations, *block);
    int64_t peak = wo_peak_of(&plan);
    WO_FREE(plan.allocations);
    return peak;
}

static wo_device_row host_of(const wo_recording *recording) {
    WO_EACH (row, recording->devices)
        if (!row->device) return *row;
    return (wo_device_row){0};
}

/* A large copy from the simulated GPU touches no page, so tensors are counted by their size. */
static int64_t resident_peak(const wo_recording *recording) {
    const wo_process_row *process = recording->processes.at;
    int64_t rest = WO_MAX(process->resident - host_of(recording).live,
                          process->resident_at_start - process->cpu_at_start);
    int64_t peak = WO_MAX(WO_MAX(rest, 0) + own_tensors_peak(recording), process->resident);
    WO_EACH (point, recording->timeline) peak = WO_MAX(peak, point->resident);
    return peak;
}

int64_t wo_host_peak(const wo_recording *process, const wo_recording *recordings, size_t count) {
    if (!process->processes.at[0].resident) return 0;
    int64_t peak = resident_peak(process);
    for (const wo_recording *child = recordings; child < recordings + count; child++) {
        const wo_process_row *row = child->processes.at;
        if (!child->processes.len || row->parent_pid != process->processes.at[0].pid) continue;
        /* A forked one shares what it had at its start. */
        int64_t shared = row->forked ? row->resident_at_start : 0;
        peak += row->forked && !shared ? 0 : WO_MAX(resident_peak(child) - shared, 0);
    }
    return peak;
}
