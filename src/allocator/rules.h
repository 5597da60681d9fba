/* The CUDA caching allocator's settings, and the arithmetic on sizes that follows from them. */
#ifndef WO_ALLOCATOR_RULES_H
#define WO_ALLOCATOR_RULES_H

#include <stdbool.h>
#include <stdint.h>

#include "base/units.h"

#define WO_SMALL_REQUEST WO_MIB /* the largest that the small pool serves */
#define WO_SMALL_SEGMENT (2 * WO_MIB)
#define WO_LARGE_SEGMENT (20 * WO_MIB)    /* unless large_segment_size_mb is set */
#define WO_CACHE_MOST ((uint64_t)1 << 50) /* the model never reserves more, whatever its cap */

enum { WO_DIVISION_BANDS = 16 };

/* A zeroed one is PyTorch's default. */
typedef struct {
    uint64_t max_split_size; /* max_split_size_mb, in bytes; 0 for none */
    uint64_t large_segment;  /* large_segment_size_mb, in bytes; 0 for WO_LARGE_SEGMENT */
    uint64_t max_rounding;   /* max_non_split_rounding_mb, in bytes; 0 for a large segment */
    /* roundup_power2_divisions. Band n is for requests from 2^n MiB; the first and last also
     * take those below and above. */
    uint32_t divisions[WO_DIVISION_BANDS];
    bool expandable; /* expandable_segments */
    /* Equal free blocks go to the oldest segment, as in PyTorch 2.13 and later, and not to the
     * newest, which is how the driver's addresses usually fall. */
    bool oldest_first;
} wo_cache_settings;

/* The size of block that a request of at most WO_CACHE_MOST bytes needs. */
uint64_t wo_block_size(const wo_cache_settings *settings, uint64_t request);
/* What the driver is asked for when no free block fits. */
uint64_t wo_segment_size(const wo_cache_settings *settings, uint64_t block);
/* Whether a free block is cut down to `wanted`, or handed over whole. */
bool wo_block_splits(const wo_cache_settings *settings, uint64_t block, uint64_t wanted);
/* Whether max_split_size lets a free block that is large enough serve `wanted`. */
bool wo_block_may_serve(const wo_cache_settings *settings, uint64_t block, uint64_t wanted);

static inline uint64_t wo_round_up(uint64_t size, uint64_t unit) {
    return (size + unit - 1) / unit * unit;
}

/* A pool's usual segment, which is also its page if it is expandable. */
static inline uint64_t wo_page_size(const wo_cache_settings *settings, bool small) {
    if (small) return WO_SMALL_SEGMENT;
    return settings->large_segment ? settings->large_segment : WO_LARGE_SEGMENT;
}

/* The bytes of whole pages in a run that starts `offset` bytes after a page boundary. */
static inline uint64_t wo_whole_pages(uint64_t offset, uint64_t size, uint64_t page) {
    uint64_t lead = wo_round_up(offset, page) - offset;
    return size > lead ? (size - lead) / page * page : 0;
}

#endif
