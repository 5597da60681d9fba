#include "probe/compat/torch/gradients.h"

#include "probe/compat/cpython/names.h"
#include "probe/compat/peek.h"
#include "probe/compat/torch/layout.h"
#include "probe/compat/torch/objects.h"

uintptr_t wo_gradient_id(PyObject *tensor) {
    uintptr_t id = wo_torch_native.gradient ? wo_tensor_id(tensor) : 0;
    uintptr_t gradient = id ? __atomic_load_n(wo_torch_native.gradient(id), __ATOMIC_RELAXED) : 0;
    return gradient == (uintptr_t)wo_torch_native.empty_tensor ? 0 : gradient;
}

bool wo_gradient_storage_of(PyObject *tensor, wo_gradient_storage *storage) {
    *storage = (wo_gradient_storage){0};
    uintptr_t id = wo_gradient_id(tensor);
    if (!id) return wo_torch_native.gradient;
    if (!wo_header_words(tensor)) return false;
    wo_storage_facts found = wo_storage_of(id);
    *storage = (wo_gradient_storage){found.address, found.size};
    return true;
}

/* The counter lies at the same place in the gradient as in its tensor, and its first member is
 * the version. */
uint32_t wo_gradient_version(PyObject *tensor) {
    uintptr_t gradient = wo_gradient_id(tensor), id = wo_tensor_id(tensor), counter;
    if (!gradient || !wo_torch_native.version_counter || !wo_header_words(tensor)) return 0;
    uintptr_t offset = (uintptr_t)wo_torch_native.version_counter(&id) - id;
    uint32_t version;
    bool read =
        wo_peek(gradient + offset, &counter, sizeof counter) &&
        wo_peek(counter + wo_header_words(tensor) * sizeof counter, &version, sizeof version);
    return read ? version : 0;
}

PyObject *wo_gradient_in_child(PyObject *tensor) {
    const uintptr_t *gradient = (const uintptr_t *)wo_gradient_id(tensor);
    if (!gradient || !wo_is_counted(gradient[1])) return NULL;
    return wo_ask_number(wo_tensor()->is_leaf, tensor) ? wo_ask(wo_tensor()->grad, tensor) : NULL;
}
