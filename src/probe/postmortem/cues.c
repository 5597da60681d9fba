#include "probe/postmortem/cues.h"

#include "analysis/thresholds.h"
#include "probe/tracking/sites.h"

enum { MOST_KEPT_BLOCKS = 1 << 16, TRACKED_SLOTS = 1 << 14 };

/* Waste is looked for just before each pass, since the peak is likely to come inside it. */
enum { BEFORE_FORWARD, BEFORE_BACKWARD, PASSES };

static struct {
    wo_counter looks, level;
} passes[PASSES];
static _Atomic uint32_t tracked_modules[TRACKED_SLOTS];
static wo_scene last_scene;
static wo_counter operation_tick;

long wo_operation_tick(void) { return WO_LOAD(operation_tick); }

void wo_cues_clear(void) {
    for (int pass = 0; pass < PASSES; pass++) passes[pass].looks = passes[pass].level = 0;
}

static _Atomic uint32_t *tracked_slot(uint32_t module) {
    return &tracked_modules[(module * 0x9e3779b97f4a7c15U >> 40) % TRACKED_SLOTS];
}

bool wo_module_was_tracked(uint32_t module) { return WO_LOAD(*tracked_slot(module)) == module; }

/* Only a pass that starts higher than all before it is likely to set a new peak. */
static void begin_pass(wo_thread *thread, int pass) {
    long held = wo_ledger_held(&wo_probe.ledger), looks = WO_LOAD(passes[pass].looks);
    long level = WO_LOAD(passes[pass].level);
    if (looks >= WO_EAGER_WASTE_SCANS) level += level / WO_WASTE_SCAN_DIVISOR;
    if (held < WO_WASTE_NOTE_BYTES || held <= level) return;
    WO_STORE(passes[pass].level, held);
    WO_BUMP(passes[pass].looks, 1);
    thread->due |= WO_DUE_WASTE;
}

void wo_cue_block(wo_thread *thread, const wo_block *block, bool first) {
    const wo_site *site = wo_site_at(block->site);
    thread->last_size = (long)block->size;
    bool in_backward = block->flags & WO_BLOCK_BACKWARD;
    if (first || in_backward) WO_STORE(operation_tick, (long)block->birth + in_backward);
    if (in_backward) return;
    if (site->starts_backward) begin_pass(thread, BEFORE_BACKWARD);
    if (!(block->flags & WO_BLOCK_FORWARD)) return;
    if (block->flags & WO_BLOCK_TRACKED) WO_STORE(*tracked_slot(block->module), block->module);
    if (thread->cued_forward != thread->forward_activation) {
        thread->cued_forward = thread->forward_activation;
        begin_pass(thread, BEFORE_FORWARD);
    }
    /* An input that is larger than any before makes some site's tensor so. */
    if (WO_LOAD(site->rise_tick) == (long)block->birth &&
        thread->measured_forward != thread->forward_activation) {
        thread->measured_forward = thread->forward_activation;
        thread->due |= WO_DUE_INPUT;
    }
}

void wo_cue_release(const wo_thread *thread, const wo_block *block) {
    long age = WO_LOAD(wo_probe.ledger.tick) - (long)block->birth;
    if ((long)block->size < WO_REDUCTION_RATIO * thread->last_size || !age || age > WO_BRIEF_TICKS)
        return;
    WO_STORE(wo_site_at(block->site)->reduced, true);
}

static void keep_block(const wo_block *block, void *argument) {
    wo_scene *scene = argument;
    long live = WO_LOAD(wo_probe.ledger.devices[block->device].live);
    if (block->device == scene->request.device && (long)block->size >= live / MOST_KEPT_BLOCKS)
        WO_PUSH(scene->blocks, *block);
}

static void keep_blocks(void *scene) { wo_blocks_each(&wo_probe.ledger.blocks, keep_block, scene); }

static wo_scene exchange_scene(wo_scene scene) {
    if (!wo_acquire(&wo_tables_lock)) return scene;
    wo_scene old = last_scene;
    last_scene = scene;
    wo_release(&wo_tables_lock);
    return old;
}

void wo_cue_failure(wo_scene scene) {
    if (!wo_guarded(keep_blocks, &scene)) WO_FREE(scene.blocks);
    wo_scene old = exchange_scene(scene);
    WO_FREE(old.blocks);
}

wo_scene wo_take_scene(void) { return exchange_scene((wo_scene){0}); }
