#include "probe/postmortem/deletion.h"

#include "base/map.h"
#include "probe/compat/torch/layout.h"
#include "probe/compat/torch/objects.h"
#include "probe/tracking/holds.h"

enum { MOST_REFERENCES_DROPPED = 50000 };

/* An object or a storage. */
typedef struct {
    long references; /* that are left */
    uint64_t variables;
} account;

typedef struct {
    PyObject *object;
    uint64_t variables;
} doomed_object;

typedef struct {
    PyTypeObject *tensor;
    WO_VEC(account) accounts;
    wo_map object_accounts, storage_accounts; /* by address: an index plus one */
    WO_VEC(doomed_object) doomed;
    uint64_t variables; /* those that lead to the references now being dropped */
    long dropped;
} trial;

/* `references` counts only if this is the first to go. Returns the variables behind all of them if
 * it was the last, and otherwise 0. */
static uint64_t count_down(trial *self, wo_map *accounts, uintptr_t address, long references) {
    uint64_t *number = wo_map_slot(accounts, address);
    if (!*number) {
        WO_PUSH(self->accounts, (account){references, 0});
        *number = self->accounts.len;
    }
    account *books = &self->accounts.at[*number - 1];
    books->variables |= self->variables;
    return --books->references ? 0 : books->variables;
}

static void drop(trial *self, PyObject *object, long own_references) {
    long references = Py_REFCNT(object);
    if (wo_is(object, self->tensor))
        references = wo_overrides_dispatch(object) ? 0 : wo_tensor_references(object);
    uint64_t variables =
        count_down(self, &self->object_accounts, (uintptr_t)object, references - own_references);
    if (variables) WO_PUSH(self->doomed, (doomed_object){object, variables});
}

static int drop_member(PyObject *object, void *argument) {
    trial *self = argument;
    if (PyObject_IS_GC(object) && !PyType_Check(object)) drop(self, object, 0);
    return ++self->dropped > MOST_REFERENCES_DROPPED;
}

static void free_tensor(trial *self, PyObject *tensor, wo_freed_blocks *freed) {
    if (!wo_tensor_address(tensor) || !wo_header_words(tensor)) return;
    wo_storage_facts storage = wo_storage_of(wo_tensor_id(tensor));
    wo_freed_block found;
    if (!storage.address) return;
    found.variables = count_down(self, &self->storage_accounts, storage.address, storage.tensors);
    if (found.variables && wo_blocks_find(&wo_probe.ledger.blocks, storage.address, &found.block))
        WO_PUSH(*freed, found);
    PyObject *base = wo_view_base(tensor);
    if (!base) return;
    Py_DECREF(wo_hold(base));
    drop(self, base, 1);
}

void wo_try_deleting(PyObject *const *values, size_t count, wo_freed_blocks *freed) {
    trial self = {.tensor = wo_torch()->tensor};
    for (size_t i = 0; i < count; i++) {
        self.variables = (uint64_t)1 << i;
        drop(&self, values[i], 0);
    }
    while (self.doomed.len) {
        doomed_object next = WO_POP(self.doomed);
        self.variables = next.variables;
        if (wo_is(next.object, self.tensor))
            free_tensor(&self, next.object, freed);
        else if (PyObject_IS_GC(next.object) && !wo_is_running_frame(next.object))
            Py_TYPE(next.object)->tp_traverse(next.object, drop_member, &self);
    }
    WO_FREE(self.accounts);
    WO_FREE(self.doomed);
    wo_map_free(&self.object_accounts);
    wo_map_free(&self.storage_accounts);
}
