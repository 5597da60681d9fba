#include "probe/postmortem/cues.h"

#include "probe/postmortem/untrained.h"

#include "analysis/thresholds.h"
#include "base/map.h"
#include "probe/compat/torch/models.h"
#include "probe/compat/torch/objects.h"
#include "probe/postmortem/variables.h"

static wo_untrained latest;

const wo_untrained *wo_untrained_parameters(void) { return &latest; }

void wo_untrained_clear(void) { latest = (wo_untrained){0}; }

/* A module, with the bytes of the parameters in it and below it. */
typedef struct {
    PyObject *module, *name;
    size_t parent; /* its own index at the top */
    long untrained, trained;
    long own_untrained;
    bool ran; /* while autograd was recording */
} branch;

typedef struct {
    WO_VEC(branch) branches;   /* each after its parent */
    wo_map optimized, counted; /* by the addresses of storages */
    long on_device[WO_DEVICES];
} forest;

static bool block_of(PyObject *tensor, wo_block *block) {
    return wo_is(tensor, wo_torch()->tensor) && !wo_overrides_dispatch(tensor) &&
           wo_ask_number(wo_tensor()->requires_grad, tensor) &&
           wo_blocks_find(&wo_probe.ledger.blocks, wo_tensor_address(tensor), block);
}

static bool next_member(PyObject *dict, Py_ssize_t *at, PyObject **key, PyObject **value) {
    return dict && PyDict_Check(dict) && PyDict_Next(dict, at, key, value);
}

static void plant(forest *self, const wo_objects *modules) {
    wo_map is_child = {0}, planted = {0};
    PyObject *name, *child;
    WO_EACH (module, *modules)
        for (Py_ssize_t at = 0; next_member(wo_submodules(*module), &at, &name, &child);)
            *wo_map_slot(&is_child, (uintptr_t)child) = true;
    WO_EACH (module, *modules) {
        size_t index = self->branches.len;
        if (!wo_map_get(&is_child, (uintptr_t)*module))
            WO_PUSH(self->branches, (branch){.module = *module, .parent = index});
    }
    for (size_t index = 0; index < self->branches.len; index++) {
        PyObject *children = wo_submodules(self->branches.at[index].module);
        for (Py_ssize_t at = 0; next_member(children, &at, &name, &child);)
            if (child != Py_None && !(*wo_map_slot(&planted, (uintptr_t)child))++)
                WO_PUSH(self->branches, (branch){.module = child, .name = name, .parent = index});
    }
    wo_map_free(&is_child);
    wo_map_free(&planted);
}

static void weigh(forest *self, branch *one) {
    one->ran = wo_module_was_tracked(wo_module_number(one->module));
    PyObject *name, *parameter;
    wo_block block;
    for (Py_ssize_t at = 0; next_member(wo_own_parameters(one->module), &at, &name, &parameter);) {
        if (!block_of(parameter, &block) || (*wo_map_slot(&self->counted, block.address))++)
            continue;
        if (wo_map_get(&self->optimized, block.address)) {
            one->trained += (long)block.size;
        } else {
            one->own_untrained = one->untrained += (long)block.size;
            self->on_device[block.device] += (long)block.size;
        }
    }
}

typedef struct {
    PyObject *value, *name;
} naming;

static void match_variable(PyObject *name, PyObject *value, void *argument) {
    naming *sought = argument;
    if (value == sought->value && !sought->name) sought->name = name;
}

/* The outermost of the user's variables for the module, or else its class. */
static void name_root(PyObject *module, char *out) {
    wo_stack stack;
    naming sought = {module, NULL};
    wo_read_program_stack(&stack);
    for (const wo_call *call = stack.calls; call < stack.calls + stack.depth; call++)
        if (wo_code_of(call)->user) wo_each_variable(call, match_variable, &sought);
    if (!*wo_utf8(sought.name, out, WO_NAME_SIZE))
        snprintf(out, WO_NAME_SIZE, "%s", wo_type_name(Py_TYPE(module)));
}

static void name_branch(const forest *self, const branch *one, char *out) {
    wo_objects names = {0};
    for (; one->name; one = &self->branches.at[one->parent]) WO_PUSH(names, one->name);
    name_root(one->module, out);
    for (size_t length = strlen(out); names.len && length + 2 < WO_NAME_SIZE;
         length = strlen(out)) {
        out[length] = '.';
        wo_utf8(WO_POP(names), out + length + 1, WO_NAME_SIZE - length - 1);
    }
    WO_FREE(names);
}

/* A copy that only ever runs under no_grad, as an average of the weights does, gets no gradients. A
 * module with nothing to train counts whole if any part has run: an error may have cut it off. */
static long gradient_bytes(const forest *self, const branch *one) {
    const branch *parent = &self->branches.at[one->parent];
    if (!one->ran || (parent != one && !parent->trained)) return 0;
    return one->trained ? one->own_untrained : one->untrained;
}

void wo_find_untrained(const wo_objects *modules, const wo_objects *optimized) {
    forest self = {0};
    wo_block block;
    latest = (wo_untrained){.has_optimizer = optimized->len};
    WO_EACH (tensor, *optimized)
        if (block_of(*tensor, &block) && !(*wo_map_slot(&self.optimized, block.address))++)
            latest.trained_bytes += (long)block.size;
    if (latest.trained_bytes) plant(&self, modules);
    long outside_modules = latest.trained_bytes;
    WO_EACH (one, self.branches) {
        weigh(&self, one);
        outside_modules -= one->trained;
    }
    for (size_t index = self.branches.len; index--;) {
        branch *one = &self.branches.at[index], *parent = &self.branches.at[one->parent];
        if (parent == one) continue;
        parent->trained += one->trained;
        parent->untrained += one->untrained;
        parent->ran |= one->ran;
    }
    const branch *largest = self.branches.at;
    long bytes = 0;
    WO_EACH (one, self.branches) {
        bytes += gradient_bytes(&self, one);
        if (gradient_bytes(&self, one) > gradient_bytes(&self, largest)) largest = one;
    }
    for (unsigned device = 0; device < WO_DEVICES; device++)
        if (self.on_device[device] > self.on_device[latest.device]) latest.device = device;
    /* An optimizer may work on copies or shards of the weights, and be handed their gradients. */
    if (largest && WO_MASTER_WEIGHT_DIVISOR * outside_modules < bytes) {
        latest.bytes = WO_MIN(bytes, self.on_device[latest.device]);
        name_branch(&self, largest, latest.name);
    }
    WO_FREE(self.branches);
    wo_map_free(&self.optimized);
    wo_map_free(&self.counted);
}
