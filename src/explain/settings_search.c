#include "explain/settings_search.h"

#include "analysis/thresholds.h"

#define FAILED_ID (UINT64_MAX - 1)

static uint32_t lane_number(wo_map *lanes, wo_snapshot_lane lane) {
    uint64_t *number = wo_map_slot(lanes, wo_hash_pair(lane.stream, lane.pool));
    if (!*number) *number = lanes->len;
    return (uint32_t)*number;
}

/* Few snapshots say which private pool an event was in; its address tells, as they are kept. */
static uint64_t pool_at(const wo_snapshot *snapshot, uint32_t device, uint64_t address) {
    size_t low = 0, high = snapshot->segments.len;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const wo_snapshot_segment *segment = &snapshot->segments.at[middle];
        bool here = segment->device == device;
        if (here ? segment->address > address : segment->device > device)
            high = middle;
        else if (here && address - segment->address < segment->size)
            return segment->lane.pool;
        else
            low = middle + 1;
    }
    return 0;
}

static void add_layout(wo_cache_events *events, wo_map *lanes, const wo_trace_start *start) {
    size_t i = 0;
    WO_EACH (segment, start->segments) {
        wo_cache_action had =
            segment->small ? WO_CACHE_HAD_SMALL_SEGMENT : WO_CACHE_HAD_LARGE_SEGMENT;
        WO_PUSH(*events, (wo_cache_event){had, lane_number(lanes, segment->lane), segment->address,
                                          segment->size});
        uint64_t end = segment->address + segment->size;
        for (; i < start->blocks.len && start->blocks.at[i].address < end; i++)
            WO_PUSH(*events, (wo_cache_event){WO_CACHE_HAD_BLOCK, 0, start->blocks.at[i].address,
                                              start->blocks.at[i].size});
    }
}

static void add_live_blocks(wo_cache_events *events, wo_map *lanes, const wo_trace_start *start) {
    WO_EACH (block, start->blocks)
        WO_PUSH(*events, (wo_cache_event){WO_CACHE_ALLOC, lane_number(lanes, block->lane),
                                          block->address, block->requested});
}

/* `granted` is an out-of-memory event to treat as a passing allocation, or NULL. */
static void add_trace(wo_cache_events *events, wo_map *lanes, const wo_snapshot *snapshot,
                      uint32_t device, const wo_trace_event *granted) {
    WO_EACH (event, snapshot->traces[device]) {
        wo_snapshot_lane lane = {.stream = event->stream};
        if (event->action == WO_TRACE_ALLOC) {
            lane.pool = pool_at(snapshot, device, event->address);
            WO_PUSH(*events, (wo_cache_event){WO_CACHE_ALLOC, lane_number(lanes, lane),
                                              event->address, event->size});
        } else if (event->action == WO_TRACE_FREE) {
            WO_PUSH(*events, (wo_cache_event){.action = WO_CACHE_FREE, .id = event->address});
        } else if (event == granted) {
            WO_PUSH(*events, (wo_cache_event){WO_CACHE_ALLOC, lane_number(lanes, lane), FAILED_ID,
                                              event->size});
            WO_PUSH(*events, (wo_cache_event){.action = WO_CACHE_FREE, .id = FAILED_ID});
        } else if (wo_is_release(event) && events->len &&
                   WO_LAST(*events).action != WO_CACHE_EMPTY) {
            WO_PUSH(*events, (wo_cache_event){.action = WO_CACHE_EMPTY});
        }
    }
}

static void read_record(wo_settings_search *search, const wo_snapshot_trace *trace,
                        uint64_t reserved) {
    search->recorded_peak = reserved;
    WO_EACH (event, *trace) {
        if (event->action == WO_TRACE_SEGMENT_ALLOC || event->action == WO_TRACE_MAP)
            reserved += event->size;
        if (wo_is_release(event)) reserved -= WO_MIN(event->size, reserved);
        search->recorded_peak = WO_MAX(search->recorded_peak, reserved);
        if (event->action != WO_TRACE_OOM) continue;
        search->failure = event;
        search->available = reserved + event->device_free;
    }
}

static uint64_t distance(uint64_t a, uint64_t b) { return WO_MAX(a, b) - WO_MIN(a, b); }

/* A snapshot does not name its PyTorch, so ties are broken in the way that comes closer to the
 * record. Returns the settings with that way. */
static wo_cache_settings replay_as_run(wo_settings_search *search, const wo_cache_events *events,
                                       wo_cache_settings settings) {
    search->as_run = wo_replay(&settings, 0, events->at, events->len);
    uint64_t error = distance(search->as_run.peak_reserved, search->recorded_peak);
    if (!error) return settings;
    settings.oldest_first = true;
    wo_replay_result other = wo_replay(&settings, 0, events->at, events->len);
    settings.oldest_first = distance(other.peak_reserved, search->recorded_peak) < error;
    if (settings.oldest_first) search->as_run = other;
    return settings;
}

static void try_one(wo_settings_search *search, const wo_cache_events *events, const char *option,
                    wo_cache_settings settings) {
    search->search[search->setting_count++] =
        (wo_setting){option, wo_least_cap(&settings, events->at, events->len)};
}

static void try_all(wo_settings_search *search, const wo_cache_events *events,
                    wo_cache_settings own) {
    static const struct {
        const char *option;
        uint64_t size;
    } splits[] = {{"max_split_size_mb:128", 128 * WO_MIB}, {"max_split_size_mb:512", 512 * WO_MIB}};
    try_one(search, events, NULL, own);
    /* Each option is tried alone, as it would be if it replaced the whole variable. */
    const wo_cache_settings plain = {.oldest_first = own.oldest_first};
    bool divided = false;
    for (int i = 0; i < WO_DIVISION_BANDS; i++) divided |= own.divisions[i] > 1;
    if (own.expandable || own.max_split_size || divided)
        try_one(search, events, "expandable_segments:False", plain);
    if (!own.expandable || own.max_split_size || divided)
        try_one(search, events, "expandable_segments:True",
                (wo_cache_settings){.expandable = true, .oldest_first = own.oldest_first});
    for (size_t i = 0; i < WO_COUNT(splits); i++)
        if (own.max_split_size != splits[i].size)
            try_one(search, events, splits[i].option,
                    (wo_cache_settings){.max_split_size = splits[i].size,
                                        .oldest_first = own.oldest_first});
    wo_cache_settings quarters = plain;
    for (int i = 0; i < WO_DIVISION_BANDS; i++) quarters.divisions[i] = 4;
    if (!divided) try_one(search, events, "roundup_power2_divisions:4", quarters);
}

static bool rescues(const wo_settings_search *search, uint64_t needs) {
    return search->failure && needs <= search->available;
}

/* The best setting, if it saves much or would have let the failed request through. A near tie goes
 * to the earlier trial, as the later settings cost more calls to the driver or more rounding. */
static size_t advise(const wo_settings_search *search) {
    uint64_t own = search->search[0].needs, least = own;
    size_t best = 0;
    for (size_t i = 1; i < search->setting_count; i++) {
        uint64_t needs = search->search[i].needs;
        bool decisive = rescues(search, needs) && !rescues(search, least);
        bool better = needs + least / WO_SETTING_TIE_DIVISOR < least &&
                      needs + own / WO_SETTING_SAVING_DIVISOR < own;
        if (!needs || !(decisive || better)) continue;
        best = i;
        least = needs;
    }
    return best;
}

wo_settings_search wo_try_settings(const wo_snapshot *snapshot, uint32_t device,
                                   const wo_trace_start *start) {
    wo_settings_search search = {0};
    read_record(&search, &snapshot->traces[device], start->reserved);
    wo_map lanes = {0};
    wo_cache_events events = {0};
    add_layout(&events, &lanes, start);
    add_trace(&events, &lanes, snapshot, device, NULL);
    wo_cache_settings own = replay_as_run(&search, &events, snapshot->settings);

    events.len = 0;
    add_live_blocks(&events, &lanes, start);
    add_trace(&events, &lanes, snapshot, device, search.failure);
    try_all(&search, &events, own);
    search.advised = advise(&search);
    WO_FREE(events);
    wo_map_free(&lanes);
    return search;
}
