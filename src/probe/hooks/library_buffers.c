#include "probe/tracking/state.h"

#include "probe/compat/torch/abi.h"
#include "probe/hooks/library_buffers.h"
#include "probe/tracking/sites.h"

static wo_function real_set_workspace, real_matmul, real_set_dropout, real_rnn_forward;

static void set_apart(wo_block block, unsigned kind) {
    wo_block moved = block;
    moved.site = wo_site_apart(block.site, kind);
    /* It belongs to no graph and to no step. */
    if (kind == WO_SITE_WORKSPACE) moved.flags &= WO_BLOCK_SEEN;
    if (moved.site == block.site || !wo_blocks_put(&wo_probe.ledger.blocks, &moved, &block)) return;
    wo_site *maker = wo_site_at(block.site);
    wo_site_lose(&block, false);
    WO_BUMP(maker->allocated, -(long)block.size);
    if (WO_LOAD(maker->high_tick) >= (long)block.birth) WO_BUMP(maker->high, -(long)block.size);
    wo_site_gain(&moved, false);
}

/* The layer's own weights are older than the call's output. So is the copy that autocast makes,
 * which flatten_parameters() would not save. */
static bool was_copied_for(const wo_block *weights, const void *output) {
    wo_block result;
    return wo_blocks_find(&wo_probe.ledger.blocks, (uintptr_t)output, &result) &&
           weights->birth > result.birth && weights->site == result.site;
}

static void note(unsigned kind, const void *buffer, const void *output) {
    if (!buffer || wo_here.busy || !WO_LOAD(wo_probe.on)) return;
    int saved_errno = errno;
    wo_here.busy = true;
    wo_block block;
    if (wo_blocks_find(&wo_probe.ledger.blocks, (uintptr_t)buffer, &block) &&
        (kind == WO_SITE_WORKSPACE || was_copied_for(&block, output)))
        set_apart(block, kind);
    wo_here.busy = false;
    errno = saved_errno;
}

static int hook_set_workspace(void *handle, void *workspace, size_t size) {
    note(WO_SITE_WORKSPACE, workspace, NULL);
    return ((__typeof__(&hook_set_workspace))real_set_workspace)(handle, workspace, size);
}

static int hook_matmul(void *handle, void *operation, const void *alpha, const void *a,
                       void *a_shape, const void *b, void *b_shape, const void *beta, const void *c,
                       void *c_shape, void *d, void *d_shape, const void *algorithm,
                       void *workspace, size_t size, void *stream) {
    note(WO_SITE_WORKSPACE, workspace, NULL);
    return ((__typeof__(&hook_matmul))real_matmul)(handle, operation, alpha, a, a_shape, b, b_shape,
                                                   beta, c, c_shape, d, d_shape, algorithm,
                                                   workspace, size, stream);
}

static int hook_set_dropout(void *dropout, void *handle, float rate, void *state, size_t size,
                            unsigned long long seed) {
    note(WO_SITE_WORKSPACE, state, NULL);
    return ((__typeof__(&hook_set_dropout))real_set_dropout)(dropout, handle, rate, state, size,
                                                             seed);
}

static int hook_rnn_forward(void *handle, void *network, int mode, const int32_t *lengths,
                            void *input_shape, const void *input, void *output_shape, void *output,
                            void *state_shape, const void *state, void *next_state,
                            void *cell_shape, const void *cell, void *next_cell,
                            size_t weights_size, const void *weights, size_t workspace_size,
                            void *workspace, size_t reserve_size, void *reserve) {
    note(WO_SITE_WEIGHT_COPY, weights, output);
    return ((__typeof__(&hook_rnn_forward))real_rnn_forward)(
        handle, network, mode, lengths, input_shape, input, output_shape, output, state_shape,
        state, next_state, cell_shape, cell, next_cell, weights_size, weights, workspace_size,
        workspace, reserve_size, reserve);
}

wo_hook_set wo_library_buffer_hooks(void) {
#define HOOK(symbol, name)                                                     \
    {                                                                          \
        symbol, (wo_function)hook_##name, &real_##name, WO_LIBTORCH_CUDA, NULL \
    }
    static const wo_hook hooks[] = {
        HOOK("cublasSetWorkspace_v2", set_workspace),
        HOOK("cublasLtMatmul", matmul),
        HOOK("cudnnSetDropoutDescriptor", set_dropout),
        HOOK("cudnnRNNForward", rnn_forward),
    };
    return (wo_hook_set){hooks, WO_COUNT(hooks)};
}
