#include "explain/snapshot.h"

static int by_place(const void *left, const void *right) {
    const wo_snapshot_segment *a = left, *b = right;
    return a->device != b->device ? WO_ORDER(a->device, b->device)
                                  : WO_ORDER(a->address, b->address);
}

static bool is_filled(const wo_snapshot *snapshot, const wo_snapshot_segment *segment) {
    uint64_t left = segment->size;
    for (size_t i = 0; i < segment->block_count; i++) {
        uint64_t size = snapshot->blocks.at[segment->first_block + i].size;
        if (size > left) return false;
        left -= size;
    }
    return !left;
}

const char *wo_snapshot_seal(wo_snapshot *snapshot) {
    WO_SORT(snapshot->segments, by_place);
    uint64_t reserved = 0;
    const wo_snapshot_segment *last = NULL;
    WO_EACH (segment, snapshot->segments) {
        reserved += segment->size;
        if (reserved > WO_CACHE_MOST) return "its segments are larger than any device";
        if (!is_filled(snapshot, segment)) return "a segment's blocks do not add up to its size";
        if (last && last->device == segment->device &&
            last->address + last->size > segment->address)
            return "two of its segments overlap";
        /* Older snapshots have no settings, but their segments tell this one. */
        snapshot->settings.expandable |= segment->expandable;
        last = segment;
    }
    return NULL;
}

static void add_free(wo_snapshot_usage *usage, const wo_cache_settings *settings,
                     const wo_snapshot_segment *segment, uint64_t offset, uint64_t size) {
    uint64_t releasable = size == segment->size ? size : 0;
    if (segment->expandable)
        releasable = wo_whole_pages(offset, size, wo_page_size(settings, segment->small));
    if (segment->lane.pool) releasable = 0;
    usage->releasable += releasable;
    usage->stranded += size - releasable;
    usage->largest_free = WO_MAX(usage->largest_free, size);
}

wo_snapshot_usage wo_snapshot_measure(const wo_snapshot *snapshot, int device) {
    wo_snapshot_usage usage = {0};
    WO_EACH (segment, snapshot->segments) {
        if (device != WO_EVERY_DEVICE && segment->device != (uint32_t)device) continue;
        usage.reserved += segment->size;
        uint64_t offset = 0;
        for (size_t i = 0; i < segment->block_count; i++) {
            const wo_snapshot_block *block = &snapshot->blocks.at[segment->first_block + i];
            if (block->holder == WO_HELD_BY_TENSOR) {
                usage.allocated += block->size;
                usage.requested += WO_MIN(block->requested, block->size);
            } else if (block->holder == WO_HELD_BY_STREAM) {
                usage.pending += block->size;
            } else {
                add_free(&usage, &snapshot->settings, segment, offset, block->size);
            }
            offset += block->size;
        }
    }
    return usage;
}

void wo_snapshot_free(wo_snapshot *snapshot) {
    WO_FREE(snapshot->segments);
    WO_FREE(snapshot->blocks);
    for (size_t i = 0; i < WO_SNAPSHOT_MOST_DEVICES; i++) WO_FREE(snapshot->traces[i]);
    wo_sites_free(&snapshot->sites);
}
