/* Names the edges of the heap as source code would. */
#ifndef WO_PROBE_HEAP_EDGE_NAMES_H
#define WO_PROBE_HEAP_EDGE_NAMES_H

#include "probe/heap/graph.h"

#include "base/buffer.h"

typedef enum {
    WO_STEP_INSIDE,    /* a part of the same thing: a cell's content, a traceback's next entry */
    WO_STEP_NAMESPACE, /* the same, for a dict whose keys are attributes */
    WO_STEP_UNNAMED,   /* held by an object written in C */
    WO_STEP_ITEM,
    WO_STEP_KEY,
    WO_STEP_ATTRIBUTE,
    WO_STEP_MEMBER, /* an attribute at a fixed offset */
    WO_STEP_GRADIENT,
    WO_STEP_CLOSURE,
    WO_STEP_LOCAL,
    WO_STEP_ROOT,
} wo_step_kind;

typedef struct {
    wo_step_kind kind;
    int offset;
    PyObject *name; /* an exact str, or NULL if `text` has the name */
    const char *text;
} wo_step;

typedef void wo_step_visitor(uint32_t node, wo_step step, void *argument);

/* Visits those of the node's edges that have a name. For a function it also visits its cells. */
void wo_named_steps(wo_heap *heap, uint32_t node, wo_step_visitor *visit, void *argument);
/* The step for any other edge from the node. */
wo_step wo_default_step(const wo_heap *heap, uint32_t from, uint32_t to);

/* `name` has room for WO_NAME_SIZE bytes. */
const char *wo_step_name(wo_step step, char *name);
uint64_t wo_step_hash(wo_step step);
void wo_step_print(wo_buffer *out, wo_step step);

/* Prints the steps along a chain of nodes, with autograd's folded. Returns the last attribute. */
wo_step wo_chain_print(wo_buffer *out, wo_heap *heap, const uint32_t *chain, size_t length);

#endif
