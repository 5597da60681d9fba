/* Names the edges of the heap as source code would. */
#ifndef WO_PROBE_HEAP_EDGE_NAMES_H
#define WO_PROBE_HEAP_EDGE_NAMES_H

#include "probe/heap/graph.h"

#include "base/buffer.h"

typedef enum {
    WO_EDGE_INSIDE,    /* a part of the same thing: a cell's content, a traceback's next entry */
    WO_EDGE_NAMESPACE, /* the same, for a dict whose keys are attributes */
    WO_EDGE_UNNAMED,   /* held by an object written in C */
    WO_EDGE_ITEM,
    WO_EDGE_KEY,
    WO_EDGE_ATTRIBUTE,
    WO_EDGE_MEMBER, /* an attribute at a fixed offset */
    WO_EDGE_GRADIENT,
    WO_EDGE_CLOSURE,
    WO_EDGE_LOCAL,
    WO_EDGE_ROOT,
} wo_edge_kind;

typedef struct {
    wo_edge_kind kind;
    int offset;
    PyObject *name; /* an exact str, or NULL if `text` has the name */
    const char *text;
} wo_edge_name;

typedef void wo_edge_visitor(uint32_t node, wo_edge_name edge, void *argument);

/* Visits those of the node's edges that have a name. For a function it also visits its cells. */
void wo_each_named_edge(wo_heap *heap, uint32_t node, wo_edge_visitor *visit, void *argument);
/* The name of any other edge from the node. */
wo_edge_name wo_default_edge_name(const wo_heap *heap, uint32_t from, uint32_t to);

/* `name` has room for WO_NAME_SIZE bytes. */
const char *wo_edge_name_text(wo_edge_name edge, char *name);
uint64_t wo_edge_name_hash(wo_edge_name edge);
void wo_edge_name_print(wo_buffer *out, wo_edge_name edge);

/* Prints the names along a chain of nodes, with autograd's folded. Returns the last attribute. */
wo_edge_name wo_chain_print(wo_buffer *out, wo_heap *heap, const uint32_t *chain, size_t length);

#endif
