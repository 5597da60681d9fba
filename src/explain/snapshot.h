/* What a PyTorch memory snapshot holds: the allocator's last state, and the events that led to it.
 * The trace is a ring buffer, so it may start anywhere in the run. */
#ifndef WO_EXPLAIN_SNAPSHOT_H
#define WO_EXPLAIN_SNAPSHOT_H

#include "allocator/rules.h"
#include "explain/sites.h"

/* Limits that a reader must hold, besides keeping every number below 2^62. */
enum { WO_SNAPSHOT_MOST_ITEMS = 20000000, WO_SNAPSHOT_MOST_DEVICES = 256 };

/* Blocks are reused only within one stream and one private pool; `pool` is 0 outside any. */
typedef struct {
    uint64_t stream, pool;
} wo_snapshot_lane;

typedef struct {
    uint64_t address, size;
    wo_snapshot_lane lane;
    size_t first_block, block_count;
    uint32_t device;
    bool small, expandable;
} wo_snapshot_segment;

typedef enum { WO_HELD_BY_NONE, WO_HELD_BY_TENSOR, WO_HELD_BY_STREAM } wo_snapshot_holder;

/* A segment's blocks are in order of address, and fill it. */
typedef struct {
    uint64_t size, requested;
    uint32_t site;
    wo_snapshot_holder holder;
} wo_snapshot_block;

typedef enum {
    WO_TRACE_OTHER,
    WO_TRACE_ALLOC,
    WO_TRACE_FREE, /* completed: the block can be used again */
    WO_TRACE_SEGMENT_ALLOC,
    WO_TRACE_SEGMENT_FREE,
    WO_TRACE_MAP,
    WO_TRACE_UNMAP,
    WO_TRACE_OOM,
} wo_trace_action;

typedef struct {
    wo_trace_action action;
    uint32_t site;
    uint64_t address, size, stream;
    uint64_t device_free; /* for WO_TRACE_OOM */
} wo_trace_event;

/* Whether it gives memory back to the driver. */
static inline bool wo_is_release(const wo_trace_event *event) {
    return event->action == WO_TRACE_SEGMENT_FREE || event->action == WO_TRACE_UNMAP;
}

typedef WO_VEC(wo_trace_event) wo_snapshot_trace;

/* A zeroed one is empty. It owns all its arrays. */
typedef struct {
    WO_VEC(wo_snapshot_segment) segments;
    WO_VEC(wo_snapshot_block) blocks;
    wo_snapshot_trace traces[WO_SNAPSHOT_MOST_DEVICES];
    wo_cache_settings settings;
    wo_sites sites;
} wo_snapshot;

/* How the memory of one device, or of all, stood when the snapshot was taken. */
typedef struct {
    uint64_t reserved, allocated;
    uint64_t requested;  /* of the allocated bytes; the rest is rounding */
    uint64_t pending;    /* freed, but still in use on a stream */
    uint64_t releasable; /* free, and what empty_cache() would give back */
    uint64_t stranded;   /* free, but next to blocks in use or in a private pool */
    uint64_t largest_free;
} wo_snapshot_usage;

enum { WO_EVERY_DEVICE = -1 };

/* Readies a snapshot that has been filled in. Returns NULL, or a static text that says how it
 * contradicts itself, in which case it may only be freed. */
const char *wo_snapshot_seal(wo_snapshot *snapshot);
wo_snapshot_usage wo_snapshot_measure(const wo_snapshot *snapshot, int device);
void wo_snapshot_free(wo_snapshot *snapshot);

#endif
