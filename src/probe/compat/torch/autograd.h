/* Autograd's nodes, and the tensors that they saved. Only for the heap snapshot's child. */
#ifndef WO_PROBE_COMPAT_TORCH_AUTOGRAD_H
#define WO_PROBE_COMPAT_TORCH_AUTOGRAD_H

#include <Python.h>
#include <stdbool.h>

#include "base/vec.h"

/* The descriptors of one type of node, for wo_ask(). Each may be NULL. */
typedef struct {
    PyObject *next_functions, *sequence;
    PyObject *variable;       /* only a node that accumulates a gradient has one */
    WO_VEC(PyObject *) saved; /* each gives a slot, or a tuple of slots */
} wo_node_getters;

/* False if that is no type of node. */
bool wo_find_node_getters(PyTypeObject *type, wo_node_getters *getters);

/* What a slot has, as it lies: a new reference. Always NULL before PyTorch 2.10. */
PyObject *wo_saved_slot_data(PyObject *slot);
/* Only before PyTorch 2.10: whether it has a tensor, neither freed nor packed by a hook. */
bool wo_saved_slot_is_plain(PyObject *slot);
/* Whether any of the node's slots went through a pack hook. Always false before PyTorch 2.10. */
bool wo_has_packed_slot(const wo_node_getters *getters, PyObject *node);
/* The tensor or tuple behind one of `saved`, as wo_ask() returns it. This would run the program's
 * unpack hooks, so every slot must be plain. */
PyObject *wo_unpack_saved(PyObject *raw_getter, PyObject *node);

#endif
