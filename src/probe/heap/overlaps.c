#include "probe/heap/overlaps.h"

#include "probe/heap/native_edges.h"

typedef struct {
    wo_block block;
    uint32_t node; /* 0 for a mapped file that no object has led to */
} extent;

typedef struct {
    wo_heap *heap;
    WO_VEC(extent) all;
} extents;

static void add_if_mapped(const wo_block *block, void *argument) {
    extents *self = argument;
    if (block->flags & WO_BLOCK_SHARED && !wo_map_get(&self->heap->storage_ids, block->address))
        WO_PUSH(self->all, (extent){*block, 0});
}

static int by_address(const void *left, const void *right) {
    return WO_ORDER(((const extent *)left)->block.address, ((const extent *)right)->block.address);
}

static bool contains(const wo_block *outer, const wo_block *inner) {
    return outer->device == inner->device &&
           inner->address + inner->size <= outer->address + outer->size;
}

void wo_heap_merge_overlaps(wo_heap *heap) {
    extents self = {.heap = heap};
    for (uint32_t id = 1; id < heap->nodes.len; id++)
        if (heap->nodes.at[id].kind == WO_NODE_STORAGE)
            WO_PUSH(self.all, (extent){heap->blocks.at[heap->nodes.at[id].detail], id});
    wo_blocks_each(&wo_probe.ledger.blocks, add_if_mapped, &self);
    WO_SORT(self.all, by_address);
    extent *outer = NULL;
    WO_EACH (inner, self.all) {
        if (!outer || !contains(&outer->block, &inner->block)) {
            outer = inner;
        } else if (inner->node) {
            if (!outer->node) outer->node = wo_heap_storage(heap, &outer->block, 0);
            heap->nodes.at[inner->node].bytes = 0;
            WO_PUSH(heap->edges, (wo_edge){inner->node, outer->node});
        }
    }
    WO_FREE(self.all);
}
