#include "probe/postmortem/largest.h"

#include <ctype.h>

#include "probe/compat/cpython/names.h"
#include "probe/compat/torch/objects.h"
#include "probe/compat/torch/shapes.h"
#include "probe/output/recording_state.h"
#include "probe/output/roles.h"
#include "probe/postmortem/variables.h"
#include "probe/tracking/sites.h"

enum { MOST_LISTED = 20 };

typedef struct {
    wo_share sum;
    bool has_several_modules;
} group;

typedef WO_VEC(group) groups;

/* `Net.layers.3.mlp` as `Net.layers.*.mlp`. `out` has room for WO_NAME_SIZE bytes. */
static const char *without_numbers(const char *name, char *out) {
    size_t length = 0;
    for (; name && *name && length + 1 < WO_NAME_SIZE; name++) {
        bool is_number = length && out[length - 1] == '.' && isdigit((unsigned char)*name);
        out[length++] = (char)(is_number ? '*' : *name);
        if (is_number) name += strcspn(name, ".") - 1;
    }
    out[length] = '\0';
    return out;
}

/* One call has several sites, since Python moves its offset as it specialises it. */
static uint64_t lines_of(uint32_t id) {
    const wo_site *site = wo_site_at(id), *users = wo_site_at(wo_site_above(id, site->user_depth));
    return wo_hash_pair((uint64_t)site->code << 32 | (uint32_t)site->line,
                        (uint64_t)users->code << 32 | (uint32_t)users->line);
}

/* Where weights, their gradients and their state were made is of no interest. */
static uint64_t key_of(const wo_share *share) {
    char pattern[WO_NAME_SIZE];
    without_numbers(wo_module_name(share->module), pattern);
    bool is_state = share->part == WO_PART_PARAMETERS || share->part == WO_PART_GRADIENTS ||
                    share->part == WO_PART_OPTIMIZER;
    uint64_t key = wo_hash_pair(is_state ? 0 : lines_of(share->site),
                                (uint64_t)share->shape << 8 | share->part);
    key = wo_hash_pair(key, (uint64_t)(share->bytes / share->count));
    return wo_hash_bytes(key, pattern, strlen(pattern));
}

static int larger_first(const void *left, const void *right) {
    const wo_share *a = &((const group *)left)->sum, *b = &((const group *)right)->sum;
    return a->bytes != b->bytes ? WO_ORDER(b->bytes, a->bytes) : WO_ORDER(a->site, b->site);
}

static groups gather(const wo_breakdown *shares) {
    groups all = {0};
    wo_map positions = {0};
    WO_EACH (share, *shares) {
        if (!share->count) continue;
        uint64_t *position = wo_map_slot(&positions, key_of(share));
        if (!all.len || !*position) {
            WO_PUSH(all, (group){.sum = *share});
            *position = all.len;
            continue;
        }
        group *same = &all.at[*position - 1];
        same->sum.bytes += share->bytes;
        same->sum.count += share->count;
        same->has_several_modules |= same->sum.module != share->module;
    }
    wo_map_free(&positions);
    WO_SORT(all, larger_first);
    all.len = WO_MIN(all.len, MOST_LISTED);
    return all;
}

typedef struct {
    const wo_share *share;
    wo_tensor_row *row;
} naming;

/* A variable's own shape is the one that the user knows: matmul() flattens what it multiplies. */
static void match_variable(PyObject *name, PyObject *value, void *argument) {
    const naming *self = argument;
    if (PyCell_Check(value)) value = PyCell_GET(value);
    wo_shape shape = self->row->variable ? (wo_shape){0} : wo_shape_of(value);
    wo_block block;
    if (!wo_shape_fills(&shape, self->share->bytes, self->share->device) ||
        !wo_blocks_find(&wo_probe.ledger.blocks, wo_tensor_address(value), &block) ||
        block.site != self->share->site || block.module != self->share->module ||
        (long)block.size != self->share->bytes)
        return;
    char text[WO_NAME_SIZE];
    self->row->variable = wo_intern(&wo_output, wo_utf8(name, text, sizeof text));
    self->row->shape = shape;
}

/* The user's names come first, and then a library's. PyTorch's own say nothing. */
static void name_after_variable(naming self, const wo_stack *stack) {
    if (self.share->count != 1 || wo_is_tracing() || !wo_torch_functions_off()) return;
    for (int users = 1; users >= 0; users--)
        for (const wo_call *call = stack->calls; call < stack->calls + stack->depth; call++) {
            const wo_code *code = wo_code_of(call);
            if (code->user == users && !code->in_torch && !code->is_kernel)
                wo_each_variable(call, match_variable, &self);
        }
    wo_torch_functions_restore();
}

static wo_tensor_row row_for(const group *alike) {
    const wo_share *sum = &alike->sum;
    char pattern[WO_NAME_SIZE];
    const char *module = wo_module_name(sum->module);
    if (module && alike->has_several_modules) module = without_numbers(module, pattern);
    return (wo_tensor_row){.device = sum->device,
                           .part = sum->part,
                           .site = sum->site,
                           .module = wo_intern(&wo_output, module),
                           .count = sum->count,
                           .bytes = sum->bytes,
                           .in_backward = (sum->flags & WO_BLOCK_BACKWARD) != 0,
                           .shape =
                               wo_numbered_shape(sum->shape, sum->bytes / sum->count, sum->device)};
}

void wo_record_peak_tensors(const wo_breakdown *shares) {
    groups largest = gather(shares);
    WO_EACH (alike, largest) WO_PUSH(wo_output.peak_tensors, row_for(alike));
    WO_FREE(largest);
}

void wo_record_error_tensors(const wo_breakdown *shares, const wo_stack *stack) {
    groups largest = gather(shares);
    WO_EACH (alike, largest) {
        wo_tensor_row row = row_for(alike);
        name_after_variable((naming){&alike->sum, &row}, stack);
        WO_PUSH(wo_output.error_tensors, row);
    }
    WO_FREE(largest);
}
