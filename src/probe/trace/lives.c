#include "probe/trace/lives.h"

#include "probe/trace/codes.h"

enum { MOST_LIVES = 1 << 19, MOST_STEPS = 1 << 17 };

static atomic_bool tracing;
static wo_lock lock; /* guards all below */
static wo_life_row *lives;
static wo_step_row *steps;
static size_t life_count;
static wo_trial_row trial;
static wo_progress progress;
static long updated_step;
static bool in_forward; /* a model has been called, so its next call ends a step */

static wo_life_row new_life(const wo_block *block, long operation) {
    return (wo_life_row){.born = (int64_t)block->birth,
                         .size = (int64_t)block->size,
                         .device = (int64_t)block->device,
                         .site = block->site,
                         .flags = (int64_t)block->flags,
                         .role = (int64_t)block->role,
                         .operation = operation};
}

static void insert(wo_life_row life) {
    size_t place = life_count++;
    /* Threads may arrive here in another order than they took their ticks. */
    for (; place && lives[place - 1].born > life.born; place--) lives[place] = lives[place - 1];
    lives[place] = life;
}

static int by_birth(const void *left, const void *right) {
    return WO_ORDER(((const wo_life_row *)left)->born, ((const wo_life_row *)right)->born);
}

static wo_life_row *life_of(const wo_block *block) {
    wo_life_row key = {.born = (int64_t)block->birth};
    return bsearch(&key, lives, life_count, sizeof key, by_birth);
}

static void inherit(const wo_block *block, void *Py_UNUSED(unused)) {
    if (life_count < MOST_LIVES / 2) lives[life_count++] = new_life(block, 0);
}

void wo_lives_start(void) {
    if (!lives) lives = WO_NEW(wo_life_row, MOST_LIVES);
    if (!steps) steps = WO_NEW(wo_step_row, MOST_STEPS);
    wo_release(&lock); /* a thread that a fork did not copy may have held it */
    life_count = 0;
    updated_step = 0;
    in_forward = false;
    trial = (wo_trial_row){.work_tick = -1};
    progress = (wo_progress){0};
    wo_blocks_each(&wo_probe.ledger.blocks, inherit, NULL);
    qsort(lives, life_count, sizeof *lives, by_birth);
    tracing = true;
}

void wo_lives_stop(int state) {
    tracing = false;
    if (!wo_acquire(&lock)) return;
    trial.state = state;
    wo_release(&lock);
}

wo_progress wo_lives_progress(void) {
    if (!wo_acquire(&lock)) return (wo_progress){0};
    wo_progress now = progress;
    wo_release(&lock);
    now.on = tracing;
    return now;
}

static void note_role(const wo_block *block, void *Py_UNUSED(unused)) {
    if (!block->role) return;
    if (!wo_acquire(&lock)) return;
    wo_life_row *life = life_of(block);
    if (life) life->role = (int64_t)block->role;
    wo_release(&lock);
}

void wo_lives_copy(wo_recording *recording) {
    if (!lives) return;
    wo_blocks_each(&wo_probe.ledger.blocks, note_role, NULL);
    recording->trials.len = recording->steps.len = recording->lives.len = 0;
    /* Pushing may fail, so it cannot be done under the lock. */
    for (bool more = true; more && wo_acquire(&lock);) {
        more = recording->lives.len < life_count;
        wo_life_row life = more ? lives[recording->lives.len] : (wo_life_row){0};
        wo_release(&lock);
        if (more) WO_PUSH(recording->lives, life);
    }
    wo_progress now = wo_lives_progress();
    for (long step = 0; step < now.steps; step++) WO_PUSH(recording->steps, steps[step]);
    WO_PUSH(recording->trials, (wo_trial_row){trial.state, trial.work_tick, now.trains});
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
        if (code->in_torch && strstr(code->file, "/torch/utils/data/")) return true;
    }
    return false;
}

void wo_lives_add(wo_thread *thread, const wo_block *block) {
    if (!WO_LOAD(tracing)) return;
    long held = wo_ledger_held(&wo_probe.ledger);
    bool works = trial.work_tick < 0 && thread && thread->work && !is_loading_data(thread) &&
                 block->flags & (WO_BLOCK_FORWARD | WO_BLOCK_TRACKED | WO_BLOCK_BACKWARD);
    if (!wo_acquire(&lock)) return;
    if (life_count == MOST_LIVES) progress.full = true;
    if (!progress.full) insert(new_life(block, thread ? thread->operations : 0));
    if (progress.full && thread) thread->due |= WO_DUE_TRIAL;
    if (works) trial.work_tick = (int64_t)block->birth - 1;
    if (block->flags & WO_BLOCK_OPTIMIZER) note_update();
    if (trial.work_tick >= 0 && held > progress.high) {
        progress.high = held;
        progress.rising_step = progress.steps + 1;
    }
    wo_release(&lock);
}

void wo_lives_end(const wo_thread *thread, const wo_block *block) {
    if (!WO_LOAD(tracing)) return;
    if (!wo_acquire(&lock)) return;
    wo_life_row *life = progress.full ? NULL : life_of(block);
    if (life) {
        life->freed = WO_LOAD(wo_probe.ledger.tick);
        life->role = (int64_t)block->role;
        if (wo_in_backward(thread))
            life->end = WO_FREED_IN_BACKWARD;
        else if (block->flags & WO_BLOCK_BACKWARD)
            note_update();
        else if (thread && thread->operations == life->operation)
            life->end = WO_FREED_BY_ITS_OPERATION;
    }
    wo_release(&lock);
}

static void end_step(wo_thread *thread) {
    thread->due |= WO_DUE_TRIAL;
    if (progress.steps == MOST_STEPS) progress.full = true;
    if (progress.full) return;
    if (!progress.steps) progress.first_high = progress.high;
    steps[progress.steps++].tick = WO_LOAD(wo_probe.ledger.tick);
}

void wo_lives_forward(wo_thread *thread) {
    if (!WO_LOAD(tracing) || is_loading_data(thread)) return;
    if (!wo_acquire(&lock)) return;
    if (!progress.trains && in_forward) end_step(thread);
    in_forward = true;
    wo_release(&lock);
}

void wo_lives_backward(wo_thread *thread) {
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
