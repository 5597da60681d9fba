#include "probe/trace/sites.h"
#include "probe/trace/state.h"

#include "probe/inquiry/adoption.h"

#include "probe/python/names.h"
#include "probe/python/torch.h"
#include "probe/record/archive.h"
#include "probe/record/roles.h"

enum { CARD_ROUNDING = 512 };

static uint64_t ask_storage(PyObject *storage, const char *name) {
    return wo_ask_number(wo_type_item(wo_torch()->storage, name), storage);
}

/* On the CPU, a storage that cannot be resized may be an array's or a file's, and then no hook
 * would see it go. */
static void adopt(PyObject *tensor) {
    if (!tensor || wo_overrides_dispatch(tensor)) return;
    wo_block known, block = {.address = wo_tensor_address(tensor)};
    if (!block.address || wo_blocks_find(&wo_probe.ledger.blocks, block.address, &known)) return;
    bool on_card = wo_ask_number(wo_type_item(wo_torch()->tensor, "is_cuda"), tensor);
    uint64_t device = wo_ask_number(wo_tensor()->get_device, tensor) + 1;
    PyObject *storage = wo_ask(wo_tensor()->untyped_storage, tensor);
    if (storage && (on_card ? device < WO_DEVICES : !device && ask_storage(storage, "resizable"))) {
        uint64_t size = ask_storage(storage, "nbytes");
        block.size = on_card ? (size + CARD_ROUNDING - 1) / CARD_ROUNDING * CARD_ROUNDING : size;
        block.device = device;
        if (wo_ledger_add(&wo_probe.ledger, &block)) wo_site_gain(&block, true);
    }
    Py_XDECREF(storage);
}

void wo_adopt_tensors(void) {
    PyObject *list_objects = wo_module_item("gc", "get_objects");
    PyObject *all =
        list_objects && PyCFunction_Check(list_objects) ? PyObject_CallNoArgs(list_objects) : NULL;
    PyErr_Clear();
    if (!all) return;
    PyTypeObject *tensor_type = wo_torch()->tensor;
    WO_VEC(PyObject *) tensors = {0};
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(all); i++)
        if (wo_is(PyList_GET_ITEM(all, i), tensor_type))
            WO_PUSH(tensors, Py_NewRef(PyList_GET_ITEM(all, i)));
    /* Before anything that could let another thread run: the list has its unfinished tuples. */
    Py_DECREF(all);
    PyObject *token = wo_torch_functions_off();
    WO_EACH (tensor, tensors) {
        PyObject *gradient = wo_overrides_dispatch(*tensor) ? NULL : wo_tensor_gradient(*tensor);
        adopt(*tensor);
        adopt(gradient);
        Py_XDECREF(gradient);
    }
    wo_torch_functions_restore(token);
    WO_EACH (tensor, tensors) Py_DECREF(*tensor);
    WO_FREE(tensors);
    wo_probe.adopted_sequence = wo_sequence();
    wo_find_roles();
    wo_archive_moment();
}
