/* The model's blocks: chained by address within a segment, and indexed by size within a pool.
 * Blocks are named by their place in one array, where 0 means none. An index is a treap, named by
 * its root, so that every operation takes logarithmic time. */
#ifndef WO_ALLOCATOR_BLOCKS_H
#define WO_ALLOCATOR_BLOCKS_H

#include <stdint.h>

#include "base/vec.h"

typedef enum { WO_BLOCK_SPARE, WO_BLOCK_USED, WO_BLOCK_FREE, WO_BLOCK_UNMAPPED } wo_block_state;

typedef struct {
    uint64_t address, size;
    uint32_t prev, next;  /* neighbours in the segment */
    uint32_t left, right; /* children in an index */
    uint32_t pool;
    wo_block_state state;
} wo_cache_block;

/* A zeroed one is empty. The owner frees `at`. Making a block may move the others. */
typedef struct {
    wo_cache_block *at;
    size_t len, cap;
    uint32_t spare; /* dropped blocks, chained by `next` */
} wo_cache_blocks;

uint32_t wo_cache_blocks_add(wo_cache_blocks *blocks, wo_cache_block block);
/* These three need their blocks to be in no index. */
void wo_cache_blocks_drop(wo_cache_blocks *blocks, uint32_t id);
/* Cuts a block down to `size` and returns the rest, which is in the same state. */
uint32_t wo_cache_blocks_split(wo_cache_blocks *blocks, uint32_t id, uint64_t size);
/* Makes the next block part of this one. */
void wo_cache_blocks_join(wo_cache_blocks *blocks, uint32_t id);

/* An index holds free blocks by size and then address, or unmapped ones by address alone. A block
 * must not change while it is in one. */
void wo_index_insert(wo_cache_blocks *blocks, uint32_t *root, uint32_t id);
void wo_index_remove(wo_cache_blocks *blocks, uint32_t *root, uint32_t id);
/* The first block of at least `size` bytes; with 0, the first of all. */
uint32_t wo_index_first(const wo_cache_blocks *blocks, uint32_t root, uint64_t size);
uint32_t wo_index_after(const wo_cache_blocks *blocks, uint32_t root, uint32_t id);
uint32_t wo_index_last(const wo_cache_blocks *blocks, uint32_t root);

#endif
