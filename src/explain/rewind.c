#include "explain/rewind.h"

/* A range of addresses, and whether it shows that they were reserved when the trace began. */
typedef struct {
    wo_snapshot_segment range;
    bool reserved;
} witness;

typedef WO_VEC(witness) witnesses;
typedef WO_VEC(uint64_t) addresses;

/* In order of authority: an address was reserved at the start if the first event to touch it gives
 * it back, or if none touches it and it is reserved at the end. */
static witnesses call_witnesses(const wo_snapshot *snapshot, uint32_t device) {
    witnesses all = {0};
    WO_EACH (event, snapshot->traces[device]) {
        if (event->action < WO_TRACE_SEGMENT_ALLOC || event->action > WO_TRACE_UNMAP) continue;
        bool expandable = event->action >= WO_TRACE_MAP;
        wo_snapshot_segment range = {
            .address = event->address,
            .size = event->size,
            .lane.stream = event->stream,
            .expandable = expandable,
            .small =
                expandable ? event->size % WO_LARGE_SEGMENT != 0 : event->size == WO_SMALL_SEGMENT,
        };
        WO_PUSH(all, (witness){range, wo_is_release(event)});
    }
    WO_EACH (segment, snapshot->segments)
        if (segment->device == device) WO_PUSH(all, (witness){*segment, true});
    return all;
}

static int by_value(const void *a, const void *b) {
    return WO_ORDER(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* Every address at which some witness starts or ends, in order. They cut memory into slices. */
static addresses list_edges(const witnesses *all, wo_map *places) {
    addresses edges = {0};
    WO_EACH (one, *all) {
        WO_PUSH(edges, one->range.address);
        WO_PUSH(edges, one->range.address + one->range.size);
    }
    WO_SORT(edges, by_value);
    size_t kept = 0;
    for (size_t i = 0; i < edges.len; i++) {
        if (kept && edges.at[kept - 1] == edges.at[i]) continue;
        *wo_map_slot(places, edges.at[i] + 1) = kept;
        edges.at[kept++] = edges.at[i];
    }
    edges.len = kept;
    return edges;
}

/* The first slice from `at` on that has no witness. `skip` counts slices known to have one. */
static size_t next_open(size_t *skip, size_t at) {
    for (; skip[at]; at += skip[at]) skip[at] += skip[at + skip[at]];
    return at;
}

static void add_slice(wo_trace_start *start, const witness *one, bool same_witness, uint64_t from,
                      uint64_t to) {
    wo_snapshot_segment *last = start->segments.len ? &WO_LAST(start->segments) : NULL;
    start->reserved += to - from;
    bool touches = last && last->address + last->size == from;
    if (touches && (same_witness || (last->expandable && one->range.expandable &&
                                     last->lane.stream == one->range.lane.stream))) {
        last->size += to - from;
        last->small |= one->range.small;
        return;
    }
    wo_snapshot_segment segment = one->range;
    segment.address = from;
    segment.size = to - from;
    WO_PUSH(start->segments, segment);
}

static void find_segments(wo_trace_start *start, const wo_snapshot *snapshot, uint32_t device) {
    witnesses all = call_witnesses(snapshot, device);
    wo_map places = {0};
    addresses edges = list_edges(&all, &places);
    const witness **first = WO_NEW(const witness *, edges.len);
    size_t *skip = WO_NEW(size_t, edges.len);
    WO_EACH (one, all) {
        size_t at = wo_map_get(&places, one->range.address + 1);
        size_t end = wo_map_get(&places, one->range.address + one->range.size + 1);
        while ((at = next_open(skip, at)) < end) {
            first[at] = one;
            skip[at] = 1;
        }
    }
    for (size_t i = 0; i + 1 < edges.len; i++)
        if (first[i] && first[i]->reserved)
            add_slice(start, first[i], i && first[i - 1] == first[i], edges.at[i], edges.at[i + 1]);
    free(skip);
    free((void *)first);
    WO_FREE(edges);
    wo_map_free(&places);
    WO_FREE(all);
}

/* A block was there at the start if its address is first met in a free, or only at the end. */
static void find_blocks(wo_trace_start *start, const wo_snapshot *snapshot, uint32_t device) {
    wo_map met = {0};
    WO_EACH (event, snapshot->traces[device]) {
        if (event->action != WO_TRACE_ALLOC && event->action != WO_TRACE_FREE) continue;
        if ((*wo_map_slot(&met, event->address + 1))++ || event->action == WO_TRACE_ALLOC) continue;
        uint64_t requested = WO_MIN(event->size, WO_CACHE_MOST);
        WO_PUSH(start->blocks,
                (wo_start_block){.address = event->address,
                                 .size = wo_block_size(&snapshot->settings, requested),
                                 .requested = requested});
    }
    WO_EACH (segment, snapshot->segments) {
        uint64_t address = segment->address;
        for (size_t i = 0; segment->device == device && i < segment->block_count; i++) {
            const wo_snapshot_block *block = &snapshot->blocks.at[segment->first_block + i];
            if (block->holder != WO_HELD_BY_NONE && !wo_map_get(&met, address + 1))
                WO_PUSH(start->blocks, (wo_start_block){.address = address,
                                                        .size = block->size,
                                                        .requested = block->requested,
                                                        .site = block->site,
                                                        .exact = true});
            address += block->size;
        }
    }
    wo_map_free(&met);
}

static int by_address(const void *a, const void *b) {
    return WO_ORDER(((const wo_start_block *)a)->address, ((const wo_start_block *)b)->address);
}

/* Puts each block in its segment. Events give only the requested size, so a gap after a block that
 * is too small to have been split off is taken to be part of it. */
static void place_blocks(wo_trace_start *start, const wo_cache_settings *settings) {
    WO_SORT(start->blocks, by_address);
    size_t kept = 0, i = 0;
    WO_EACH (segment, start->segments) {
        uint64_t end = segment->address + segment->size;
        for (; i < start->blocks.len && start->blocks.at[i].address < end; i++) {
            wo_start_block block = start->blocks.at[i];
            uint64_t next = i + 1 < start->blocks.len ? start->blocks.at[i + 1].address : end;
            uint64_t room = WO_MIN(next, end) - block.address;
            if (block.address < segment->address || !room || !block.size) continue;
            if (block.size > room || (!block.exact && !wo_block_splits(settings, room, block.size)))
                block.size = room;
            block.lane = segment->lane;
            start->blocks.at[kept++] = block;
        }
    }
    start->blocks.len = kept;
}

wo_trace_start wo_rewind(const wo_snapshot *snapshot, uint32_t device) {
    wo_trace_start start = {0};
    find_segments(&start, snapshot, device);
    find_blocks(&start, snapshot, device);
    place_blocks(&start, &snapshot->settings);
    return start;
}

void wo_trace_start_free(wo_trace_start *start) {
    WO_FREE(start->segments);
    WO_FREE(start->blocks);
}
