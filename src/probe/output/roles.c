#include "probe/tracking/state.h"

#include "probe/output/roles.h"

#include "base/buffer.h"
#include "base/map.h"
#include "probe/compat/cpython/collector.h"
#include "probe/compat/cpython/names.h"
#include "probe/compat/torch/gradients.h"
#include "probe/compat/torch/models.h"
#include "probe/compat/torch/objects.h"
#include "probe/output/gaps.h"
#include "probe/postmortem/untrained.h"
#include "probe/tracking/holds.h"

enum { MOST_MODULES = 20000 };

typedef wo_objects objects;

static wo_map names;
/* Parameters that start no block. Those of a checkpoint lie inside its one mapped file. */
static WO_VEC(uintptr_t) strays;
static bool missed_gradients;
/* The ids of gradients that have no memory of their own, as a sharded one has not. */
static wo_map wrapped_gradients;

static uint64_t module_key(const PyObject *module) {
    return (uint64_t)wo_module_number(module) + 1;
}

const char *wo_module_name(uint32_t module) {
    return module ? (const char *)(uintptr_t)wo_map_get(&names, (uint64_t)module + 1) : NULL;
}

/* A sharded tensor wraps this rank's part. Any other wrapper is left alone: asking it could run
 * the program's code. */
static void tag(PyObject *tensor, unsigned role) {
    if (!wo_is(tensor, wo_torch()->tensor)) return;
    PyObject *local = wo_local_shard(tensor);
    PyObject *plain = wo_is(local, wo_torch()->tensor) ? local : tensor;
    if (role == WO_PART_PARAMETERS && !wo_overrides_dispatch(plain)) wo_check_device_of(plain);
    uintptr_t address = wo_overrides_dispatch(plain) ? 0 : wo_tensor_address(plain);
    if (address && !wo_blocks_set_role(&wo_probe.ledger.blocks, address, role) &&
        role == WO_PART_PARAMETERS)
        WO_PUSH(strays, address);
    Py_XDECREF(local);
}

static void tag_mapped_file(const wo_block *block, void *Py_UNUSED(unused)) {
    if (!(block->flags & WO_BLOCK_SHARED) || block->role) return;
    WO_EACH (address, strays)
        if (*address - block->address < block->size)
            wo_blocks_set_role(&wo_probe.ledger.blocks, block->address, WO_PART_PARAMETERS);
}

static void tag_parameter(PyObject *parameter) {
    if (!wo_is(parameter, wo_torch()->tensor)) return;
    tag(parameter, WO_PART_PARAMETERS);
    uintptr_t id = wo_gradient_id(parameter);
    wo_gradient_storage storage = {0};
    if (!wo_overrides_dispatch(parameter))
        missed_gradients |= !wo_gradient_storage_of(parameter, &storage);
    if (storage.address)
        wo_blocks_set_role(&wo_probe.ledger.blocks, storage.address, WO_PART_GRADIENTS);
    else if (id)
        *wo_map_slot(&wrapped_gradients, id) = true;
}

static void add_if_tensor(PyObject *object, void *tensors) {
    static PyTypeObject *tensor;
    if (!tensor) tensor = wo_torch()->tensor;
    if (wo_is(object, tensor)) WO_PUSH(*(objects *)tensors, wo_hold(object));
}

/* Such a gradient is a Python object, so the collector knows it if it is still alive. */
static void tag_wrapped_gradients(void) {
    objects tensors = {0};
    if (wrapped_gradients.len) wo_gc_each(add_if_tensor, &tensors);
    WO_EACH (tensor, tensors)
        if (wo_map_get(&wrapped_gradients, wo_tensor_id(*tensor))) tag(*tensor, WO_PART_GRADIENTS);
    WO_FREE(tensors);
    wo_map_free(&wrapped_gradients);
}

/* Appends the values of a dict or the items of a list, which stay held. */
static void add_members(objects *out, PyObject *container) {
    PyObject *value;
    for (Py_ssize_t at = 0;
         container && PyDict_Check(container) && PyDict_Next(container, &at, NULL, &value);)
        WO_PUSH(*out, wo_hold(value));
    for (Py_ssize_t i = 0; container && PyList_Check(container) && i < PyList_GET_SIZE(container);
         i++)
        WO_PUSH(*out, wo_hold(PyList_GET_ITEM(container, i)));
}

/* Appends its parameters. */
static void tag_optimizer(PyObject *optimizer, objects *parameters) {
    objects groups = {0}, state = {0};
    add_members(&groups, wo_parameter_groups(optimizer));
    WO_EACH (group, groups) add_members(parameters, wo_group_parameters(*group));
    add_members(&state, wo_optimizer_state(optimizer));
    for (size_t level = 0, next = 0; level < 2; level++)
        for (size_t end = state.len; next < end; next++) add_members(&state, state.at[next]);
    WO_EACH (value, state) tag(*value, WO_PART_OPTIMIZER);
    WO_FREE(groups);
    WO_FREE(state);
}

static void set_name(PyObject *module, const char *parent, const char *name) {
    wo_buffer text = {0};
    wo_buffer_print(&text, "%s%s%s", parent, *parent ? "." : "", name);
    uint64_t *slot = wo_map_slot(&names, module_key(module));
    free((void *)(uintptr_t)*slot);
    *slot = (uintptr_t)text.at;
}

/* Names each module from the top of its tree down. */
static void name_modules(const objects *modules) {
    if (names.len + modules->len > MOST_MODULES) return;
    wo_map is_child = {0}, named = {0};
    objects queue = {0};
    PyObject *key, *child;
    WO_EACH (module, *modules) add_members(&queue, wo_submodules(*module));
    WO_EACH (module, queue) *wo_map_slot(&is_child, (uintptr_t)*module) = true;
    WO_FREE(queue);
    WO_EACH (module, *modules) {
        if (wo_map_get(&is_child, (uintptr_t)*module)) continue;
        set_name(*module, "", wo_type_name(Py_TYPE(*module)));
        WO_PUSH(queue, *module);
    }
    for (size_t next = 0; next < queue.len; next++) {
        PyObject *children = wo_submodules(queue.at[next]);
        for (Py_ssize_t at = 0;
             children && PyDict_Check(children) && PyDict_Next(children, &at, &key, &child);) {
            char name[WO_NAME_SIZE];
            if (child == Py_None || (*wo_map_slot(&named, (uintptr_t)child))++) continue;
            set_name(child, (const char *)(uintptr_t)wo_map_get(&names, module_key(queue.at[next])),
                     wo_utf8(key, name, sizeof name));
            WO_PUSH(queue, child);
        }
    }
    WO_FREE(queue);
    wo_map_free(&is_child);
    wo_map_free(&named);
}

typedef struct {
    const wo_torch_types *types;
    objects modules, parameters, optimizers, optimized;
} cast;

static void sort_object(PyObject *object, void *argument) {
    cast *found = argument;
    if (!PyType_HasFeature(Py_TYPE(object), Py_TPFLAGS_HEAPTYPE)) return;
    if (wo_is(object, found->types->parameter))
        WO_PUSH(found->parameters, wo_hold(object));
    else if (wo_is(object, found->types->optimizer))
        WO_PUSH(found->optimizers, wo_hold(object));
    else if (wo_is(object, found->types->module))
        WO_PUSH(found->modules, wo_hold(object));
}

void wo_find_roles(void) {
    cast found = {.types = wo_torch()};
    wo_gc_each(sort_object, &found);
    WO_EACH (module, found.modules) add_members(&found.parameters, wo_own_parameters(*module));
    name_modules(&found.modules);
    missed_gradients = !wo_torch_functions_off();
    if (!missed_gradients) {
        WO_EACH (optimizer, found.optimizers) tag_optimizer(*optimizer, &found.optimized);
        WO_EACH (parameter, found.optimized) tag_parameter(*parameter);
        WO_EACH (parameter, found.parameters) tag_parameter(*parameter);
        tag_wrapped_gradients();
        wo_find_untrained(&found.modules, &found.optimized);
    }
    wo_torch_functions_restore();
    if (strays.len) wo_blocks_each(&wo_probe.ledger.blocks, tag_mapped_file, NULL);
    WO_FREE(strays);
    if (!missed_gradients) wo_blocks_flag_all(&wo_probe.ledger.blocks, WO_BLOCK_SEEN);
    WO_FREE(found.modules);
    WO_FREE(found.parameters);
    WO_FREE(found.optimizers);
    WO_FREE(found.optimized);
    wo_release_holds();
}
