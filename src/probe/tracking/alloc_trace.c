#include "probe/tracking/alloc_trace.h"

#include "probe/compat/torch/code.h"
#include "probe/tracking/codes.h"

enum { MOST_ALLOCATIONS = 1 << 19, MOST_STEPS = 1 << 17 };

static atomic_bool tracing;
static wo_lock lock; /* guards all below */
static wo_allocation_row *allocations;
static wo_step_row *steps;
static size_t allocation_count;
static wo_fit_run_row fit_run;
static wo_progress progress;
static long updated_step;
static bool in_forward; /* a model has been called, so its next call ends a step */

static wo_allocation_row new_allocation(const wo_block *block, long operation) {
    return (wo_allocation_row){.born = (int64_t)block->birth,
                               .size = (int64_t)block->size,
                               .device = (int64_t)block->device,
                               .site = block->site,
                               .flags = (int64_t)block->flags,
                               .role = (int64_t)block->role,
                               .operation = operation};
}

static void insert(wo_allocation_row allocation) {
    size_t place = allocation_count++;
    /* Threads may arrive here in another order than they took their ticks. */
    for (; place && allocations[place - 1].born > allocation.born; place--)
        allocations[place] = allocations[place - 1];
    allocations[place] = allocation;
}

static int by_birth(const void *left, const void *right) {
    return WO_ORDER(((const wo_allocation_row *)left)->born,
                    ((const wo_allocation_row *)right)->born);
}

static wo_allocation_row *allocation_of(const wo_block *block) {
    wo_allocation_row key = {.born = (int64_t)block->birth};
    return bsearch(&key, allocations, allocation_count, sizeof key, by_birth);
}

static void inherit(const wo_block *block, void *Py_UNUSED(unused)) {
    if (allocation_count < MOST_ALLOCATIONS / 2)
        allocations[allocation_count++] = new_allocation(block, 0);
}

void wo_alloc_trace_start(void) {
    if (!allocations) allocations = WO_NEW(wo_allocation_row, MOST_ALLOCATIONS);
    if (!steps) steps = WO_NEW(wo_step_row, MOST_STEPS);
    wo_release(&lock); /* a thread that a fork did not copy may have held it */
    allocation_count = 0;
    updated_step = 0;
    in_forward = false;
    fit_run = (wo_fit_run_row){.work_tick = -1};
    progress = (wo_progress){0};
    wo_blocks_each(&wo_probe.ledger.blocks, inherit, NULL);
    qsort(allocations, allocation_count, sizeof *allocations, by_birth);
    tracing = true;
}

void wo_alloc_trace_stop(int state) {
    tracing = false;
    if (!wo_acquire(&lock)) return;
    fit_run.state = state;
    wo_release(&lock);
}

wo_progress wo_alloc_trace_progress(void) {
    if (!wo_acquire(&lock)) return (wo_progress){0};
    wo_progress now = progress;
    wo_release(&lock);
    now.on = tracing;
    return now;
}

static void note_role(const wo_block *block, void *Py_UNUSED(unused)) {
    if (!block->role) return;
    if (!wo_acquire(&lock)) return;
    wo_allocation_row *allocation = allocation_of(block);
    if (allocation) allocation->role = (int64_t)block->role;
    wo_release(&lock);
}

void wo_alloc_trace_copy(wo_recording *recording) {
    if (!allocations) return;
    wo_blocks_each(&wo_probe.ledger.blocks, note_role, NULL);
    recording->fit_runs.len = recording->steps.len = recording->allocations.len = 0;
    /* Pushing may fail, so it cannot be done under the lock. */
    for (bool more = true; more && wo_acquire(&lock);) {
        more = recording->allocations.len < allocation_count;
        wo_allocation_row allocation =
            more ? allocations[recording->allocations.len] : (wo_allocation_row){0};
        wo_release(&lock);
        if (more) WO_PUSH(recording->allocations, allocation);
    }
    wo_progress now = wo_alloc_trace_progress();
    for (long step = 0; step < now.steps; step++) WO_PUSH(recording->steps, steps[step]);
    WO_PUSH(recording->fit_runs, (wo_fit_run_row){fit_run.state, fit_run.work_tick, now.trains});
}

static void note_update(void) {
    if (!progress.trains || updated_step == progress.steps) return;
    updated_step = progress.steps;
    progress.updates++;
}

/* Transforms are modules too, but a call of one is no step. */
static bool is_loading_data(const wo_thread *thread) {
    for (int level = 0; level < thread->stack.depth; level++) {
        const wo_code *code = wo_code_at(wo_code_id(thread->stack.calls[level].code));
        if (code->in_torch && wo_is_data_file(code->file)) return true;
    }
    return false;
}

void wo_alloc_trace_add(wo_thread *thread, const wo_block *block) {
    if (!WO_LOAD(tracing)) return;
    long held = wo_ledger_held(&wo_probe.ledger);
    bool works = fit_run.work_tick < 0 && thread && thread->work && !is_loading_data(thread) &&
                 block->flags & (WO_BLOCK_FORWARD | WO_BLOCK_TRACKED | WO_BLOCK_BACKWARD);
    if (!wo_acquire(&lock)) return;
    if (allocation_count == MOST_ALLOCATIONS) progress.full = true;
    if (!progress.full) insert(new_allocation(block, thread ? thread->operations : 0));
    if (progress.full && thread) thread->due |= WO_DUE_FIT_RUN;
    if (works) fit_run.work_tick = (int64_t)block->birth - 1;
    if (block->flags & WO_BLOCK_OPTIMIZER) note_update();
    if (fit_run.work_tick >= 0 && held > progress.high) {
        progress.high = held;
        progress.rising_step = progress.steps + 1;
    }
    wo_release(&lock);
}

void wo_alloc_trace_end(const wo_thread *thread, const wo_block *block) {
    if (!WO_LOAD(tracing)) return;
    if (!wo_acquire(&lock)) return;
    wo_allocation_row *allocation = progress.full ? NULL : allocation_of(block);
    if (allocation) {
        allocation->freed = WO_LOAD(wo_probe.ledger.tick);
        allocation->role = (int64_t)block->role;
        if (wo_in_backward(thread))
            allocation->end = WO_FREED_IN_BACKWARD;
        else if (block->flags & WO_BLOCK_BACKWARD)
            note_update();
        else if (thread && thread->operations == allocation->operation)
            allocation->end = WO_FREED_BY_ITS_OPERATION;
    }
    wo_release(&lock);
}

static void end_step(wo_thread *thread) {
    thread->due |= WO_DUE_FIT_RUN;
    if (progress.steps == MOST_STEPS) progress.full = true;
    if (progress.full) return;
    if (!progress.steps) progress.first_high = progress.high;
    steps[progress.steps++].tick = WO_LOAD(wo_probe.ledger.tick);
}

void wo_alloc_trace_forward(wo_thread *thread) {
    if (!WO_LOAD(tracing) || is_loading_data(thread)) return;
    if (!wo_acquire(&lock)) return;
    if (!progress.trains && in_forward) end_step(thread);
    in_forward = true;
    wo_release(&lock);
}

void wo_alloc_trace_backward(wo_thread *thread) {
    if (!WO_LOAD(tracing) || !WO_LOAD(wo_probe.on)) return;
    if (!wo_acquire(&lock)) return;
    if (!progress.trains && !progress.full) {
        progress.trains = true;
        progress.steps = 0;
        progress.rising_step = 1;
    }
    end_step(thread);
    wo_release(&lock);
}
