/* A model of PyTorch's CUDA caching allocator on one device. It hands out no memory, only names.
 *
 *   segment   what the driver gave in one call; with expandable segments, a pool's whole address
 *             range, of which only some pages are mapped
 *   block     a part of a segment: used, free or unmapped
 *   pool      the free blocks of one stream, either small or large
 *   reserved  the bytes taken from the driver;  allocated: those in used blocks */
#ifndef WO_ALLOCATOR_CACHE_H
#define WO_ALLOCATOR_CACHE_H

#include "allocator/blocks.h"
#include "allocator/rules.h"
#include "base/map.h"

typedef struct {
    uint32_t free, unmapped; /* indexes */
    bool small;
    bool has_range; /* whether its expandable range exists */
    uint64_t base;  /* where that range starts */
} wo_cache_pool;

/* Callers may read it, and change it only through the functions below. */
typedef struct {
    wo_cache_settings settings;
    uint64_t cap;
    uint64_t reserved, allocated;
    uint64_t retries; /* how often the cap made it give back all its cache */
    wo_cache_blocks blocks;
    WO_VEC(wo_cache_pool) pools;
    wo_map pool_numbers;
    uint64_t spanned; /* address space given to segments so far */
    uint32_t adopted; /* the free end of the segment that was adopted last */
} wo_cache;

/* `cap` is the most that the driver will give, or 0 for no limit. End it with wo_cache_close(). */
wo_cache wo_cache_open(const wo_cache_settings *settings, uint64_t cap);
void wo_cache_close(wo_cache *cache);

/* Returns the block, or 0 where PyTorch would raise its out-of-memory error. */
uint32_t wo_cache_alloc(wo_cache *cache, uint64_t request, uint32_t stream);
void wo_cache_free(wo_cache *cache, uint32_t block);
/* torch.cuda.empty_cache(). */
void wo_cache_empty(wo_cache *cache);

/* To start from a known layout, before any other call: adopt each segment (or mapped run) and then
 * its used blocks, all by rising address. A block that is not in that segment's free end gives 0.
 */
void wo_cache_adopt_segment(wo_cache *cache, uint64_t address, uint64_t size, uint32_t stream,
                            bool small);
uint32_t wo_cache_adopt_block(wo_cache *cache, uint64_t address, uint64_t size);

#endif
