#include "probe/blame/reserve.h"

#include "probe/compat/torch/segments.h"
#include "probe/output/recording_state.h"

static void add_to_pool(wo_request *request, wo_map *positions, const wo_gpu_segment *segment) {
    uint64_t *position = wo_map_slot(positions, segment->pool);
    if (!*position) {
        WO_PUSH(request->pools, (wo_private_pool){segment->pool, (unsigned)segment->gpu + 1, 0});
        *position = request->pools.len;
    }
    request->pools.at[*position - 1].free += segment->size - segment->allocated;
}

static int64_t largest_value(const wo_map *map) {
    uint64_t largest = 0;
    for (size_t i = 0; i < map->cap; i++) largest = WO_MAX(largest, map->entries[i].value);
    return (int64_t)largest;
}

/* The GPU with the largest reserve. */
static int fullest_gpu(const wo_gpu_segments *found) {
    int64_t reserved[WO_DEVICES - 1] = {0};
    int fullest = 0;
    WO_EACH (segment, found->segments) {
        if ((size_t)segment->gpu >= WO_COUNT(reserved)) continue;
        reserved[segment->gpu] += segment->size;
        if (reserved[segment->gpu] > reserved[fullest]) fullest = segment->gpu;
    }
    return fullest;
}

/* A loop keeps its first row, and the one at which it had the most. */
static void keep_row(const wo_reserve_row *row) {
    int earlier = 0;
    WO_EACH (known, wo_output.reserves) {
        if (known->loop != row->loop || !earlier++) continue;
        if (row->streams > known->streams || row->pools > known->pools) *known = *row;
        return;
    }
    WO_PUSH(wo_output.reserves, *row);
}

void wo_examine_reserve(wo_request *request) {
    const wo_loop *loop = request->loop;
    if (!loop || !loop->metrics || loop->metrics->trends[WO_METRIC_RESERVE].len < 2) return;
    wo_gpu_segments found = wo_read_gpu_segments();
    int gpu = fullest_gpu(&found);
    wo_reserve_row row = {.loop = loop->row.id,
                          .iteration = loop->row.iterations,
                          .device = gpu + 1,
                          .streams_made = WO_LOAD(wo_probe.streams.count),
                          .stream_site = WO_LOAD(wo_probe.streams.site),
                          .graph_site = WO_LOAD(wo_probe.cuda_graphs.site)};
    wo_map streams = {0}, pools = {0};
    WO_EACH (segment, found.segments) {
        if (segment->gpu != gpu) continue;
        if (segment->pool) {
            add_to_pool(request, &pools, segment);
            row.pool_bytes += segment->size;
        } else {
            *wo_map_slot(&streams, segment->stream + 1) += (uint64_t)segment->size;
            row.stream_bytes += segment->size;
        }
    }
    row.streams = (int64_t)streams.len;
    row.stream_bytes -= largest_value(&streams);
    row.pools = (int64_t)pools.len;
    if (found.segments.len) keep_row(&row);
    wo_map_free(&streams);
    wo_map_free(&pools);
    wo_gpu_segments_free(&found);
}
