#include "probe/trace/sites.h"
#include "probe/trace/state.h"

#include "probe/inquiry/adoption.h"

#include "probe/python/collector.h"
#include "probe/python/names.h"
#include "probe/python/torch.h"
#include "probe/record/archive.h"
#include "probe/record/gaps.h"
#include "probe/record/roles.h"
#include "probe/trace/gradients.h"

enum { CARD_ROUNDING = 512 };

static uint64_t ask_storage(PyObject *storage, const char *name) {
    return wo_ask_number(wo_type_item(wo_torch()->storage, name), storage);
}

/* On the CPU, a storage that cannot be resized may be an array's or a file's, and then no hook
 * would see it go. PyTorch 2.1 does not say, so there only a model's own are trusted. */
static bool is_pytorchs(PyObject *storage, bool in_model) {
    return wo_type_item(wo_torch()->storage, "resizable") ? ask_storage(storage, "resizable")
                                                          : in_model;
}

static void adopt(PyObject *tensor, bool in_model) {
    if (!tensor || wo_overrides_dispatch(tensor)) return;
    wo_block known, block = {.address = wo_tensor_address(tensor)};
    if (!block.address || wo_blocks_find(&wo_probe.ledger.blocks, block.address, &known)) return;
    bool on_card = wo_ask_number(wo_tensor()->is_cuda, tensor);
    uint64_t device = wo_ask_number(wo_tensor()->get_device, tensor) + 1;
    PyObject *storage = wo_ask(wo_tensor()->untyped_storage, tensor);
    if (storage && (on_card ? device < WO_DEVICES : !device && is_pytorchs(storage, in_model))) {
        uint64_t size = ask_storage(storage, "nbytes");
        block.size = on_card ? (size + CARD_ROUNDING - 1) / CARD_ROUNDING * CARD_ROUNDING : size;
        block.device = device;
        if (wo_ledger_add(&wo_probe.ledger, &block)) wo_site_gain(&block, true);
    }
    Py_XDECREF(storage);
}

typedef struct {
    PyTypeObject *type;
    WO_VEC(PyObject *) all;
} tensors;

static void add_if_tensor(PyObject *object, void *argument) {
    tensors *found = argument;
    if (wo_is(object, found->type)) WO_PUSH(found->all, Py_NewRef(object));
}

void wo_adopt_tensors(void) {
    tensors found = {.type = wo_torch()->tensor};
    wo_gc_each(add_if_tensor, &found);
    PyObject *token = wo_torch_functions_off();
    WO_EACH (tensor, found.all) {
        PyObject *gradient = NULL;
        if (!wo_overrides_dispatch(*tensor)) wo_read_gradient(*tensor, &gradient);
        bool in_model = wo_is(*tensor, wo_torch()->parameter);
        adopt(*tensor, in_model);
        adopt(gradient, in_model);
        Py_XDECREF(gradient);
    }
    wo_torch_functions_restore(token);
    WO_EACH (tensor, found.all) Py_DECREF(*tensor);
    WO_FREE(found.all);
    wo_probe.adopted_sequence = wo_sequence();
    wo_gaps_begin();
    wo_find_roles();
    wo_archive_moment();
}
