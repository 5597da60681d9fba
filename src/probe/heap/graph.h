/* The heap as a graph: Python's objects, autograd's nodes, storages, and the variables that they
 * hang from. It exists only in the heap snapshot's child, which frees nothing and drops no
 * reference.
 *
 * Numbers, strings and other objects that refer to nothing are not nodes: their bytes are shared
 * out among those that refer to them. */
#ifndef WO_PROBE_HEAP_GRAPH_H
#define WO_PROBE_HEAP_GRAPH_H

#include "probe/tracking/state.h"

#include "analysis/graph.h"
#include "analysis/thresholds.h"
#include "base/directory.h"
#include "probe/heap/pages.h"
#include "probe/heap/types.h"

enum {
    WO_NODE_ORIGINAL = 1,  /* the program has it too; our getters made the others */
    WO_NODE_MODULE = 2,    /* a module, its globals or an event loop, reached only by its name */
    WO_NODE_NAMESPACE = 4, /* a dict of attributes */
    WO_NODE_FEEDS = 8,     /* the running line reads it */
    WO_NODE_FOLDED = 16,   /* counted with its parent, under no name of its own */
    WO_NODE_ENTERS = 32,   /* the first on its path, rather than a part of that one */
    WO_NODE_DESCRIPTOR = 64,
    WO_NODE_SPENT = 128,  /* an autograd node whose saved tensors a backward() has freed */
    WO_NODE_SAVING = 256, /* one that still has some */
    WO_NODE_LEAF = 512,   /* one that accumulates a gradient */
    WO_NODE_SCALAR = 1024,
    WO_NODE_ON_HOST = 2048, /* a storage that is an array's buffer, or is pinned */
    WO_NODE_PINNED = 4096,
    WO_NODE_POOL = 8192, /* a storage that is the free part of a CUDA graph's pool */
};

typedef struct {
    PyObject *object;   /* NULL for a storage or a variable */
    int64_t bytes : 47; /* of host memory, or for a storage its size */
    uint64_t flags : 14;
    uint64_t kind : 3;
    /* A tensor or array: the bytes that it sees. Autograd: its sequence number.
     * A storage: an index into `blocks`. A variable: an index into `variables`. */
    uint64_t detail;
    uint32_t items, copied, opaque;
    int32_t outside; /* references that no object accounts for */
} wo_node;

typedef enum {
    WO_RANK_MODEL, /* in an inventory or at an error, the user's variable for an nn.Module */
    WO_RANK_USER,
    WO_RANK_REQUEST,  /* in a handler, or another of many tasks; those come and go */
    WO_RANK_NOTEBOOK, /* what IPython keeps for the user: results, and a failed cell's frames */
    WO_RANK_MODULE,
    WO_RANK_LIBRARY,   /* in a library's frame; those come and go, so modules rank higher */
    WO_RANK_UNNAMED,   /* on a frame's value stack */
    WO_RANK_TRANSIENT, /* each iteration overwrites it, so it only sees what others keep */
    WO_RANKS
} wo_rank;

typedef struct {
    uint32_t node, target;
    wo_rank rank;
    bool in_library;
    const char *name, *scope;
    PyCodeObject *code; /* with `index`, for a local */
    int index;
    PyObject *globals, *key; /* for a global */
    uint32_t waiter;         /* whose frame has it: an index into `waiters` plus one, or 0 */
} wo_variable;

/* A thread, a greenlet or a coroutine other than the one that is running. */
typedef struct {
    int flag;     /* WO_HOLDER_THREADS or WO_HOLDER_TASKS */
    wo_call call; /* its innermost in the user's code, or else its innermost */
    unsigned long ident;
    uint32_t started_site;
} wo_waiter;

typedef struct {
    uint32_t node;
    wo_block sample;
} wo_owned_sample;

typedef struct {
    WO_VEC(wo_node) nodes; /* node 0 leads to every variable */
    wo_directory ids;      /* of objects, none of which is smaller than its grain */
    wo_map storage_ids;    /* by address */
    wo_edges edges;
    size_t visible_edges; /* the first so many are those that Python's collector sees */
    wo_graph graph;       /* built last, from the edges */
    WO_VEC(wo_block) blocks;
    WO_VEC(wo_owned_sample) samples;
    WO_VEC(wo_variable) variables;
    WO_VEC(wo_waiter) waiters;
    wo_map gradients; /* from a tensor's node to its gradient's */
    const wo_pages *pages;
    bool counts_unrecorded; /* a tensor's storage counts as tensor memory even if the ledger lacks
                               it */
} wo_heap;

/* Adds every object that the collector tracks, and all that they refer to. */
void wo_heap_collect(wo_heap *heap);
uint32_t wo_heap_add(wo_heap *heap, wo_node node);
/* Counts a reference from a node. Returns the object's node, perhaps new, or 0 for none. */
uint32_t wo_heap_refer(wo_heap *heap, uint32_t from, PyObject *object);
/* Adds the edges that the collector would see from a node. */
void wo_heap_traverse(wo_heap *heap, uint32_t node);
/* If the host block at that address was sampled, notes that it belongs to the node. */
void wo_heap_own_sample(wo_heap *heap, uint32_t node, const void *address);

static inline uint32_t wo_heap_find(const wo_heap *heap, const void *object) {
    uint32_t id = wo_directory_get(&heap->ids, object);
    return heap->nodes.at[id].object == object ? id : 0;
}

#endif
