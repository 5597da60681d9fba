/* Runs a program's allocations and frees through the model. Nothing here keeps its arguments. */
#ifndef WO_ALLOCATOR_REPLAY_H
#define WO_ALLOCATOR_REPLAY_H

#include "allocator/rules.h"
#include "base/vec.h"

typedef enum {
    WO_CACHE_ALLOC, /* of `size` requested bytes; ignored if that is 0 */
    WO_CACHE_FREE,  /* needs only `id`; ignored if that is not allocated */
    WO_CACHE_EMPTY, /* torch.cuda.empty_cache() */
    /* A layout to start from, before all other events, as wo_cache_adopt_segment() orders it. Here
     * `id` is the address. */
    WO_CACHE_HAD_SMALL_SEGMENT,
    WO_CACHE_HAD_LARGE_SEGMENT,
    WO_CACHE_HAD_BLOCK,
} wo_cache_action;

typedef struct {
    wo_cache_action action;
    uint32_t stream; /* any number: blocks are reused only under the same one */
    uint64_t id;     /* any number below UINT64_MAX, such as an address; free to reuse once freed */
    uint64_t size;
} wo_cache_event;

typedef WO_VEC(wo_cache_event) wo_cache_events;

typedef struct {
    bool fits;
    size_t done; /* events replayed: if it does not fit, the place of the one that failed */
    uint64_t peak_reserved, peak_allocated;
    uint64_t reserved, allocated; /* where it ended */
    uint64_t retries;             /* how often the cap made it give back all its cache */
} wo_replay_result;

/* Stops at the first allocation that fails. `cap` limits reserved bytes; 0 is no limit. */
wo_replay_result wo_replay(const wo_cache_settings *settings, uint64_t cap,
                           const wo_cache_event *events, size_t count);

/* A cap under which the events fit, and within 0.5% or 2 MiB of one under which they do not. This
 * is less than the uncapped peak of reserved bytes, as a full GPU makes PyTorch give back its
 * cache. Found by bisection, so a lucky lower cap may exist. 0 if they never fit. */
uint64_t wo_least_cap(const wo_cache_settings *settings, const wo_cache_event *events,
                      size_t count);
/* Always within 2 MiB, which takes more replays. */
uint64_t wo_precise_least_cap(const wo_cache_settings *settings, const wo_cache_event *events,
                              size_t count);

#endif
