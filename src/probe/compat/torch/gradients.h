/* The one way to learn of a tensor's gradient. PyTorch leaves `.grad` pointing at a gradient while
 * it destroys that, and meanwhile runs finalizers and gives up the GIL; C++ code replaces one with
 * no GIL at all. To take a reference then would free it twice. So in the program's process none is
 * taken: a gradient's memory is only copied, and the worst outcome is a stale figure.
 *
 * Everything needs the GIL, and torch functions off. */
#ifndef WO_PROBE_COMPAT_TORCH_GRADIENTS_H
#define WO_PROBE_COMPAT_TORCH_GRADIENTS_H

#include <Python.h>
#include <stdbool.h>

/* The address of the gradient's C++ object, as `_cdata` would give it, or 0 if it has none. It may
 * be gone already. */
uintptr_t wo_gradient_id(PyObject *tensor);

typedef struct {
    uintptr_t address; /* 0 if it has no memory of its own, or is gone */
    uint64_t size;
} wo_gradient_storage;

/* False if that cannot be read: it takes a tensor with memory of its own to check the layout on. */
bool wo_gradient_storage_of(PyObject *tensor, wo_gradient_storage *storage);
/* Changes when the gradient is changed in place. 0 if it cannot be read. */
uint32_t wo_gradient_version(PyObject *tensor);

/* Only in the heap snapshot's child, where nothing else runs and a crash harms nobody: a new
 * reference to a leaf's gradient, or NULL. */
PyObject *wo_gradient_in_child(PyObject *tensor);

#endif
