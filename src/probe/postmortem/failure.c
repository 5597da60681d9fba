#include "probe/postmortem/inputs.h"

#include "probe/postmortem/failure.h"

#include "probe/output/recording_state.h"
#include "probe/output/roles.h"
#include "probe/postmortem/largest.h"
#include "probe/postmortem/outlook.h"
#include "probe/postmortem/untrained.h"
#include "probe/postmortem/variables.h"
#include "probe/postmortem/waste.h"
#include "probe/tracking/loops.h"

/* One for each block. A scan since the failure may have found out what a block is. */
static wo_breakdown shares_of(wo_scene *scene) {
    wo_breakdown shares = {0};
    WO_EACH (block, scene->blocks) {
        wo_block now;
        if (wo_blocks_find(&wo_probe.ledger.blocks, block->address, &now) &&
            now.birth == block->birth)
            block->role = now.role;
        WO_PUSH(shares,
                wo_ledger_share(&wo_probe.ledger, block, scene->phase == WO_PHASE_BACKWARD));
        bool is_scratch = !block->role && block->flags & WO_BLOCK_OPTIMIZER &&
                          scene->phase == WO_PHASE_OPTIMIZER &&
                          (long)block->birth > WO_LOAD(wo_probe.ledger.backward_tick);
        if (is_scratch) WO_LAST(shares).part = WO_PART_TEMPORARIES;
    }
    return shares;
}

/* What was there before the iteration is no input of it. */
static long bytes_per_batch(const wo_scene *scene, const wo_breakdown *shares,
                            const wo_loop *loop) {
    bool in_pass = scene->phase != WO_PHASE_OPTIMIZER;
    long bytes = in_pass ? (long)scene->request.size : 0;
    for (size_t i = 0; i < shares->len; i++) {
        int part = shares->at[i].part;
        bool is_new = loop && (long)scene->blocks.at[i].birth > loop->last.tick;
        if (part == WO_PART_ACTIVATIONS || (part == WO_PART_INPUTS && is_new) ||
            (part == WO_PART_TEMPORARIES && in_pass))
            bytes += shares->at[i].bytes;
    }
    return bytes;
}

/* Only the start of the running iteration is known, so the one before is taken to be as long as the
 * average. Before a loop's second iteration nothing is known of it. */
static long new_optimizer_state(const wo_scene *scene, const wo_loop *loop) {
    long earlier = loop->row.iterations - 1, start = loop->last.tick, bytes = 0;
    long before = earlier > 0 ? start - (start - loop->first_start.tick) / earlier : 0;
    WO_EACH (block, scene->blocks)
        if (block->role == WO_PART_OPTIMIZER && block->flags & WO_BLOCK_OPTIMIZER &&
            (long)block->birth > before && (long)block->birth <= start)
            bytes += (long)block->size;
    return bytes;
}

/* Whatever ran before the first step of training, such as a check of the model, was no step. */
static void add_input(wo_failure_row *failure, const wo_loop *loop) {
    bool is_first = failure->trains && failure->backwards == (failure->phase >= WO_PHASE_BACKWARD);
    long start = loop ? loop->last.tick : is_first ? 0 : WO_LOAD(wo_probe.ledger.forward_tick);
    wo_input running = wo_measure_input(), record = wo_record_input_since(start);
    bool stands_out = record.earlier.type && !is_first;
    wo_input input = stands_out || !running.module ? record : running;
    failure->model = wo_intern(&wo_output, wo_module_name(input.module));
    failure->input = input.shape;
    if (stands_out) failure->earlier_input = record.earlier;
}

void wo_record_failure(const wo_oom_row *error) {
    const wo_loop *loop = error->loop ? wo_loop_at(error->loop) : NULL;
    wo_scene scene = wo_take_scene();
    wo_breakdown shares = shares_of(&scene);
    wo_stack stack;
    wo_read_program_stack(&stack);
    wo_failure_row failure = {
        .phase = scene.phase,
        .backwards = WO_LOAD(wo_probe.backwards),
        .runs = loop ? loop->row.runs : 0,
        .trains = scene.phase >= WO_PHASE_BACKWARD ||
                  wo_may_differentiate(&stack, wo_untrained_parameters()->has_optimizer),
        .evaluates = wo_evaluates(&stack),
        .per_batch = bytes_per_batch(&scene, &shares, loop),
        .new_state = loop ? new_optimizer_state(&scene, loop) : 0,
        .module = wo_intern(&wo_output, wo_module_name(scene.request.module)),
        .request = wo_numbered_shape(scene.request.shape, error->requested, error->device)};
    add_input(&failure, loop);
    wo_output.failures.len = wo_output.error_tensors.len = wo_output.error_wastes.len = 0;
    WO_PUSH(wo_output.failures, failure);
    wo_record_error_tensors(&shares, &stack);
    if (!error->outside)
        wo_record_error_waste(&shares, &scene, &failure, wo_goes_on_to_reduce(&stack));
    WO_FREE(shares);
    WO_FREE(scene.blocks);
}
