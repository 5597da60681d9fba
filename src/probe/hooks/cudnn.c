#include "probe/tracking/state.h"

#include "probe/hooks/cudnn.h"
#include "probe/tracking/sites.h"

static wo_function real_rnn_forward;

static void move_to_own_site(const wo_thread *thread, wo_block copy) {
    const wo_stack *stack = &thread->stack;
    if (!stack->depth || wo_site_at(copy.site)->depth != stack->depth) return;
    wo_block moved = copy;
    moved.site = wo_site_below(copy.site, &stack->calls[stack->depth - 1], false);
    if (moved.site == copy.site || !wo_blocks_put(&wo_probe.ledger.blocks, &moved, &copy)) return;
    wo_site_at(moved.site)->flags |= WO_SITE_WEIGHT_COPY;
    wo_site_lose(&copy, false);
    WO_BUMP(wo_site_at(copy.site)->allocated, -(long)copy.size);
    wo_site_gain(&moved, false);
}

/* The layer's own buffer is older than the call's output. So is the one that autocast makes, which
 * flatten_parameters() would not save. */
static void look_at_weights(const void *weights, const void *output) {
    if (wo_here.busy || !wo_here.thread || !WO_LOAD(wo_probe.on)) return;
    int saved_errno = errno;
    wo_here.busy = true;
    wo_blocks *blocks = &wo_probe.ledger.blocks;
    wo_block buffer, result;
    if (wo_blocks_find(blocks, (uintptr_t)weights, &buffer) &&
        wo_blocks_find(blocks, (uintptr_t)output, &result) && buffer.birth > result.birth &&
        buffer.site == result.site)
        move_to_own_site(wo_here.thread, buffer);
    wo_here.busy = false;
    errno = saved_errno;
}

static int hook_rnn_forward(void *handle, void *network, int mode, const int32_t *lengths,
                            void *input_shape, const void *input, void *output_shape, void *output,
                            void *state_shape, const void *state, void *next_state,
                            void *cell_shape, const void *cell, void *next_cell,
                            size_t weights_size, const void *weights, size_t workspace_size,
                            void *workspace, size_t reserve_size, void *reserve) {
    look_at_weights(weights, output);
    return ((__typeof__(&hook_rnn_forward))real_rnn_forward)(
        handle, network, mode, lengths, input_shape, input, output_shape, output, state_shape,
        state, next_state, cell_shape, cell, next_cell, weights_size, weights, workspace_size,
        workspace, reserve_size, reserve);
}

wo_hook_set wo_cudnn_hooks(void) {
    static const wo_hook hook = {"cudnnRNNForward", (wo_function)hook_rnn_forward,
                                 &real_rnn_forward, NULL, "libcudnn"};
    return (wo_hook_set){&hook, 1};
}
