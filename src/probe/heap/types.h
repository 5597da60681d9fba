/* What the heap snapshot needs to know of a type, worked out once for each. */
#ifndef WO_PROBE_HEAP_TYPES_H
#define WO_PROBE_HEAP_TYPES_H

#include "probe/compat/torch/autograd.h"

typedef enum {
    WO_NODE_OBJECT,
    WO_NODE_TENSOR,
    WO_NODE_ARRAY,
    WO_NODE_AUTOGRAD,
    WO_NODE_STORAGE_OBJECT,
    WO_NODE_STORAGE, /* the memory itself */
    WO_NODE_VARIABLE,
} wo_node_kind;

typedef struct {
    PyTypeObject *type;
    wo_node_kind kind;
    bool opaque; /* an extension's type that may own any amount of native memory */
    /* Descriptors written in C, or NULL: */
    PyObject *size, *fileno;
    wo_node_getters autograd;
} wo_kind;

/* The pointer stays valid. */
const wo_kind *wo_kind_of(PyTypeObject *type);

/* The host bytes of the object itself. An array's buffer is not among them. */
int64_t wo_object_size(PyObject *object, const wo_kind *kind);

#endif
