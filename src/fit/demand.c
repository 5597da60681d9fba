#include "fit/demand.h"

#include "allocator/replay.h"
#include "analysis/thresholds.h"

/* The first quarter of the steps is warm-up, and each of the other three is a window. */
enum { WINDOWS = 3 };

typedef struct {
    int64_t time; /* twice the tick, plus one for a free */
    size_t allocation;
} change;

typedef WO_VEC(change) changes;
typedef WO_VEC(int64_t) levels;

static int earlier_first(const void *left, const void *right) {
    const change *a = left, *b = right;
    return a->time == b->time ? WO_ORDER(a->allocation, b->allocation) : WO_ORDER(a->time, b->time);
}

static changes list_changes(const wo_plan *plan) {
    changes all = {0};
    for (size_t i = 0; i < plan->allocations.len; i++) {
        const wo_allocation_row *allocation = &plan->allocations.at[i];
        if (allocation->size <= 0 || allocation->size > (int64_t)WO_CACHE_MOST) continue;
        WO_PUSH(all, (change){2 * allocation->born, i});
        if (allocation->freed) WO_PUSH(all, (change){2 * allocation->freed + 1, i});
    }
    WO_SORT(all, earlier_first);
    return all;
}

/* Bytes a step, if both the least and the most of each window pass the last one's, at a like
 * pace. Batches of changing size seldom do. */
static int64_t steady_rise(const levels *series) {
    size_t width = series->len / (WINDOWS + 1);
    if (width < WO_FIT_WINDOW_STEPS) return 0;
    int64_t least[WINDOWS], most[WINDOWS];
    for (size_t window = 0; window < WINDOWS; window++) {
        const int64_t *level = series->at + series->len - (WINDOWS - window) * width;
        least[window] = most[window] = *level;
        for (size_t i = 1; i < width; i++) {
            least[window] = WO_MIN(least[window], level[i]);
            most[window] = WO_MAX(most[window], level[i]);
        }
    }
    int64_t rises[] = {least[1] - least[0], least[2] - least[1], most[1] - most[0],
                       most[2] - most[1]};
    int64_t total = least[2] - least[0];
    for (size_t i = 0; i < WO_COUNT(rises); i++)
        if (rises[i] <= 0 || rises[i] < total / 2 / WO_FIT_UNEVEN_RATIO ||
            rises[i] / WO_FIT_UNEVEN_RATIO > total / 2)
            return 0;
    return total / (int64_t)(2 * width);
}

static void sweep(wo_demand *demand, const wo_plan *plan, const changes *all,
                  const wo_recording *recording, const wo_cache_settings *settings) {
    levels floors = {0}, peaks = {0};
    int64_t parts[WO_PARTS] = {0}, held = 0, high = 0, floor = 0, peak = 0;
    WO_EACH (next, *all) {
        while (peaks.len < recording->steps.len &&
               next->time / 2 > recording->steps.at[peaks.len].tick) {
            WO_PUSH(floors, floor);
            WO_PUSH(peaks, peak);
            floor = peak = held;
        }
        const wo_allocation_row *allocation = &plan->allocations.at[next->allocation];
        int64_t size = (int64_t)wo_block_size(settings, (uint64_t)allocation->size);
        if (next->time & 1) size = -size;
        parts[allocation->role] += size;
        held += size;
        floor = WO_MIN(floor, held);
        peak = WO_MAX(peak, held);
        if (held <= high) continue;
        high = held;
        memcpy(demand->parts, parts, sizeof parts);
    }
    int64_t kept = steady_rise(&floors), widening = steady_rise(&peaks);
    demand->growth = WO_MAX(kept, widening);
    WO_FREE(floors);
    WO_FREE(peaks);
}

static int64_t step_at(const wo_recording *recording, int64_t tick) {
    int64_t step = 1;
    WO_EACH (ended, recording->steps) step += ended->tick < tick;
    return step;
}

int64_t wo_peak_of(const wo_plan *plan) {
    changes all = list_changes(plan);
    int64_t held = 0, peak = 0;
    WO_EACH (next, all) {
        int64_t size = plan->allocations.at[next->allocation].size;
        held += next->time & 1 ? -size : size;
        peak = WO_MAX(peak, held);
    }
    WO_FREE(all);
    return peak;
}

wo_demand wo_measure_demand(const wo_plan *plan, const wo_recording *recording,
                            const wo_cache_settings *settings, int64_t room) {
    wo_demand demand = {0};
    changes all = list_changes(plan);
    if (!all.len) return demand;
    sweep(&demand, plan, &all, recording, settings);
    wo_cache_events events = {0};
    WO_EACH (next, all)
        WO_PUSH(events,
                (wo_cache_event){.action = next->time & 1 ? WO_CACHE_FREE : WO_CACHE_ALLOC,
                                 .id = next->allocation,
                                 .size = (uint64_t)plan->allocations.at[next->allocation].size});
    wo_replay_result uncapped = wo_replay(settings, 0, events.at, events.len);
    demand.allocated = (int64_t)uncapped.peak_allocated;
    demand.reserved = (int64_t)wo_precise_least_cap(settings, events.at, events.len);
    wo_replay_result capped = wo_replay(settings, (uint64_t)WO_MAX(room, 1), events.at, events.len);
    demand.cached = (int64_t)uncapped.peak_reserved;
    demand.cached_in_room = (int64_t)capped.peak_reserved;
    /* The search for the least cap is not exhaustive, and this replay has the last word. */
    if (capped.fits) {
        demand.reserved = WO_MIN(demand.reserved, (int64_t)capped.peak_reserved);
    } else {
        demand.reserved = WO_MAX(demand.reserved, room + 1);
        demand.failing_step = step_at(recording, all.at[capped.done].time / 2);
    }
    WO_FREE(events);
    WO_FREE(all);
    return demand;
}
