#include "explain/timeline.h"

#include "analysis/thresholds.h"

/* Steady growth: with the trace cut into windows, the least that a site holds in each never falls,
 * and rises several times, both early and late. The total must rise too. */

typedef struct {
    wo_holding first, now;
    uint64_t floors[WO_TRACE_WINDOWS];
} account;

typedef struct {
    account *accounts; /* one for each site */
    size_t count;
    wo_map sizes, sites; /* of each live address, plus one */
    uint64_t total;
    size_t window;
} books;

static void release(books *b, uint64_t address) {
    uint64_t *size = wo_map_slot(&b->sizes, address + 1);
    if (!*size) return;
    account *a = &b->accounts[wo_map_get(&b->sites, address + 1)];
    a->now.bytes -= *size;
    a->now.blocks--;
    a->floors[b->window] = WO_MIN(a->floors[b->window], a->now.bytes);
    b->total -= *size;
    *size = 0;
}

static void hold(books *b, uint64_t address, uint64_t size, uint32_t site) {
    release(b, address);
    if (!size) return;
    *wo_map_slot(&b->sizes, address + 1) = size;
    *wo_map_slot(&b->sites, address + 1) = site;
    b->accounts[site].now.bytes += size;
    b->accounts[site].now.blocks++;
    b->total += size;
}

static void enter_window(books *b, size_t window) {
    b->window = window;
    for (size_t i = 0; i < b->count; i++) b->accounts[i].floors[window] = b->accounts[i].now.bytes;
}

static books open_books(const wo_snapshot *snapshot, const wo_trace_start *start) {
    books b = {.count = snapshot->sites.sites.len + 1};
    b.accounts = WO_NEW(account, b.count);
    WO_EACH (block, start->blocks) hold(&b, block->address, block->requested, block->site);
    for (size_t i = 0; i < b.count; i++) b.accounts[i].first = b.accounts[i].now;
    enter_window(&b, 0);
    return b;
}

static void enter(books *b, const wo_trace_event *event) {
    if (event->action == WO_TRACE_ALLOC) hold(b, event->address, event->size, event->site);
    if (event->action == WO_TRACE_FREE) release(b, event->address);
}

static void close_books(books *b) {
    free(b->accounts);
    wo_map_free(&b->sizes);
    wo_map_free(&b->sites);
}

static bool rises_steadily(const uint64_t *floors) {
    int rises = 0;
    bool early = false, late = false;
    for (int i = 1; i < WO_TRACE_WINDOWS; i++) {
        if (floors[i] < floors[i - 1]) return false;
        if (floors[i] == floors[i - 1]) continue;
        rises++;
        early |= i <= WO_TRACE_END_WINDOWS;
        late |= i >= WO_TRACE_WINDOWS - WO_TRACE_END_WINDOWS;
    }
    return rises >= WO_TRACE_RISES && early && late;
}

/* Counts how often the total falls by `depth` after rising by as much, as it does once a step. */
typedef struct {
    uint64_t depth, turn;
    bool falling;
    int count;
} swings;

static void follow_swings(swings *s, uint64_t total) {
    if (s->falling ? total > s->turn + s->depth : total + s->depth < s->turn) {
        s->falling = !s->falling;
        s->count += s->falling;
    }
    s->turn = s->falling ? WO_MIN(s->turn, total) : WO_MAX(s->turn, total);
}

static wo_holding growth_of(const account *a, const wo_timeline *timeline) {
    if (!rises_steadily(a->floors) || a->now.bytes < a->first.bytes + WO_TRACE_GROWTH)
        return (wo_holding){0};
    uint64_t bytes = a->now.bytes - a->first.bytes;
    /* A site that only replaces blocks from before the trace, whose site is unknown, also rises. */
    if (timeline->at_end < timeline->at_start + bytes / WO_TRACE_TOTAL_DIVISOR)
        return (wo_holding){0};
    return (wo_holding){bytes, a->now.blocks - WO_MIN(a->first.blocks, a->now.blocks)};
}

/* A second pass, for what depends on the peak. */
static void revisit(wo_timeline *timeline, const wo_snapshot *snapshot,
                    const wo_snapshot_trace *trace, const wo_trace_start *start, size_t to_peak) {
    books b = open_books(snapshot, start);
    uint64_t range = timeline->at_peak - WO_MIN(timeline->at_start, timeline->at_end);
    swings steps = {.depth = range / WO_TRACE_SWING_DIVISOR, .turn = b.total};
    for (size_t i = 0; i <= trace->len; i++) {
        if (i == to_peak)
            WO_EACH (history, timeline->sites) history->at_peak = b.accounts[history->site].now;
        if (i < trace->len) enter(&b, &trace->at[i]);
        follow_swings(&steps, b.total);
    }
    /* Within a single step, gradients rise as steadily as any leak. */
    if (steps.count == 1)
        WO_EACH (history, timeline->sites) history->growth = (wo_holding){0};
    close_books(&b);
}

wo_timeline wo_timeline_of(const wo_snapshot *snapshot, uint32_t device,
                           const wo_trace_start *start) {
    const wo_snapshot_trace *trace = &snapshot->traces[device];
    books b = open_books(snapshot, start);
    wo_timeline timeline = {.at_start = b.total, .at_peak = b.total};
    size_t to_peak = 0;
    for (size_t i = 0; i < trace->len; i++) {
        while (b.window < i * WO_TRACE_WINDOWS / trace->len) enter_window(&b, b.window + 1);
        enter(&b, &trace->at[i]);
        timeline.allocations += trace->at[i].action == WO_TRACE_ALLOC;
        if (b.total > timeline.at_peak) to_peak = i + 1;
        timeline.at_peak = WO_MAX(timeline.at_peak, b.total);
    }
    timeline.at_end = b.total;

    for (uint32_t site = 0; site < b.count; site++)
        WO_PUSH(timeline.sites,
                (wo_site_history){.site = site,
                                  .at_end = b.accounts[site].now,
                                  .growth = growth_of(&b.accounts[site], &timeline)});
    close_books(&b);
    revisit(&timeline, snapshot, trace, start, to_peak);
    return timeline;
}
