#include "analysis/oom.h"

#include "analysis/thresholds.h"
#include "base/alloc.h"

wo_oom_figures wo_oom_unknown(wo_oom_place place) {
    return (wo_oom_figures){.place = place,
                            .requested = WO_OOM_UNKNOWN,
                            .capacity = WO_OOM_UNKNOWN,
                            .free = WO_OOM_UNKNOWN,
                            .allocated = WO_OOM_UNKNOWN,
                            .reserved = WO_OOM_UNKNOWN,
                            .allowed = WO_OOM_UNKNOWN,
                            .private_pools = WO_OOM_UNKNOWN,
                            .process = WO_OOM_UNKNOWN,
                            .overhead = WO_OOM_UNKNOWN};
}

static int64_t held_by_torch(const wo_oom_figures *figures) {
    return WO_MAX(figures->reserved, figures->allocated);
}

static bool overcommitted(const wo_oom_figures *figures) {
    int64_t held = held_by_torch(figures);
    if (figures->process >= 0 && held > figures->process + WO_OOM_ROUNDING) return true;
    return figures->capacity >= 0 &&
           held + WO_MAX(figures->free, 0) > figures->capacity + WO_OOM_ROUNDING;
}

static void divide(const wo_oom_figures *figures, int64_t *parts) {
    int64_t allocated = figures->allocated, reserved = figures->reserved;
    for (int i = 0; i < WO_OOM_PARTS; i++) parts[i] = WO_OOM_UNKNOWN;
    parts[WO_OOM_PART_FREE] = figures->free;
    if (allocated >= 0) {
        parts[WO_OOM_PART_PRIVATE_POOLS] = WO_MIN(figures->private_pools, allocated);
        parts[WO_OOM_PART_TENSORS] = allocated - WO_MAX(parts[WO_OOM_PART_PRIVATE_POOLS], 0);
        if (reserved >= allocated) parts[WO_OOM_PART_FRAGMENTS] = reserved - allocated;
    }
    parts[WO_OOM_PART_OVERHEAD] = figures->overhead;
    if (figures->capacity < 0 || figures->free < 0) return;

    int64_t in_use = figures->capacity - figures->free, own = figures->process;
    if (own >= 0 && own < in_use && in_use - own <= WO_OOM_ROUNDING)
        own = in_use; /* too little to be a process */
    if (own >= 0) parts[WO_OOM_PART_OTHERS] = WO_MAX(in_use - own, 0);
    if (overcommitted(figures)) return;
    if (own >= 0 && reserved >= 0) {
        parts[WO_OOM_PART_OVERHEAD] = WO_MAX(WO_MIN(own, in_use) - reserved, 0);
        parts[WO_OOM_PART_OTHERS] = WO_MAX(in_use - reserved - parts[WO_OOM_PART_OVERHEAD], 0);
    } else {
        int64_t explained =
            WO_MAX(held_by_torch(figures), 0) + WO_MAX(parts[WO_OOM_PART_OTHERS], 0);
        parts[WO_OOM_PART_REST] = WO_MAX(in_use - explained, 0);
    }
}

static void add(wo_oom_verdict *verdict, wo_oom_cause cause) {
    verdict->causes[verdict->cause_count++] = cause;
}

/* A request that fails whatever else is on the device, or WO_OOM_CAUSES. */
static wo_oom_cause hopeless_request(const wo_oom_figures *figures) {
    if (figures->absurd || figures->requested >= WO_OOM_BAD_BYTES) return WO_OOM_BAD_SIZE;
    if (figures->capacity <= 0) return WO_OOM_CAUSES;
    if (figures->requested / WO_OOM_BAD_RATIO > figures->capacity) return WO_OOM_BAD_SIZE;
    return figures->requested > figures->capacity ? WO_OOM_OVER_CAPACITY : WO_OOM_CAUSES;
}

/* A cause under which it does not matter who has the rest of the device, or WO_OOM_CAUSES. */
static wo_oom_cause refusal(const wo_oom_figures *figures) {
    int64_t requested = figures->requested, capacity = figures->capacity;
    if (figures->place == WO_OOM_IN_DRIVER)
        return capacity > 0 && figures->free >= 0 && figures->free < WO_OOM_USUAL_OVERHEAD
                   ? WO_OOM_CAUSES
                   : WO_OOM_OUTSIDE;
    if (figures->place == WO_OOM_ON_HOST) return WO_OOM_HOST;
    if (capacity <= 0) return WO_OOM_UNTOLD;
    if (figures->allowed >= 0 && figures->allowed < capacity && requested <= figures->free &&
        held_by_torch(figures) + requested > figures->allowed - WO_OOM_ROUNDING)
        return WO_OOM_FRACTION;
    bool had_room =
        requested >= 0 && wo_more_than(figures->free - requested, WO_OOM_NOTABLE_SHARE, capacity);
    return had_room ? WO_OOM_REFUSED : WO_OOM_CAUSES;
}

/* By cause, the bytes that are not tensors, are a notable share, and would have made room. */
static void measure_waste(const wo_oom_figures *figures, const int64_t *parts, int64_t *sizes) {
    int64_t room = figures->capacity;
    int64_t overhead = parts[WO_OOM_PART_OVERHEAD], free_bytes = figures->free;
    if (figures->place == WO_OOM_ON_MPS) free_bytes = room - parts[WO_OOM_PART_TENSORS] - overhead;
    int64_t missing = figures->requested - WO_MAX(free_bytes, 0);
    /* Without the reserved figure, the rest may be PyTorch's own cache. */
    int64_t rest = figures->reserved >= 0 ? parts[WO_OOM_PART_REST] : WO_OOM_UNKNOWN;
    sizes[WO_OOM_OTHER_PROCESSES] = WO_MAX(parts[WO_OOM_PART_OTHERS], rest - WO_OOM_USUAL_OVERHEAD);
    if (wo_more_than(overhead, WO_OOM_LARGE_SHARE, room))
        sizes[WO_OOM_OTHER_LIBRARY] = overhead - WO_OOM_USUAL_OVERHEAD;
    sizes[WO_OOM_PRIVATE_POOLS] = parts[WO_OOM_PART_PRIVATE_POOLS];
    /* The driver can have none of the cache, in pieces or whole. */
    if (figures->place != WO_OOM_IN_DRIVER)
        sizes[WO_OOM_FRAGMENTATION] = parts[WO_OOM_PART_FRAGMENTS];
    for (int cause = 0; cause < WO_OOM_CAUSES; cause++)
        if (!wo_more_than(sizes[cause], WO_OOM_NOTABLE_SHARE, room) || sizes[cause] < missing)
            sizes[cause] = 0;
}

static void add_largest_first(wo_oom_verdict *verdict, int64_t *sizes) {
    for (;;) {
        wo_oom_cause largest = WO_OOM_OTHER_PROCESSES;
        for (wo_oom_cause cause = largest; cause <= WO_OOM_FRAGMENTATION; cause++)
            if (sizes[cause] > sizes[largest]) largest = cause;
        if (sizes[largest] <= 0) return;
        add(verdict, largest);
        sizes[largest] = 0;
    }
}

static void weigh(wo_oom_verdict *verdict, const wo_oom_figures *figures) {
    int64_t sizes[WO_OOM_CAUSES] = {0}, capacity = figures->capacity;
    measure_waste(figures, verdict->parts, sizes);
    verdict->crowded_out = sizes[WO_OOM_OTHER_PROCESSES] > WO_MAX(figures->allocated, 0);
    if (figures->grew && !verdict->crowded_out) add(verdict, WO_OOM_GROWTH);
    if (overcommitted(figures)) add(verdict, WO_OOM_OVERCOMMITTED);
    add_largest_first(verdict, sizes);
    if (figures->grew && verdict->crowded_out) add(verdict, WO_OOM_GROWTH);
    if (wo_at_least(figures->requested, WO_OOM_LARGE_SHARE, capacity))
        add(verdict, WO_OOM_LARGE_REQUEST);
    if (verdict->cause_count) return;
    int64_t in_use = capacity - WO_MAX(figures->free, 0);
    bool full = wo_more_than(figures->allocated, WO_OOM_FULL_SHARE, in_use);
    if (figures->place == WO_OOM_IN_DRIVER)
        add(verdict, WO_OOM_OUTSIDE);
    else
        add(verdict, full ? WO_OOM_FULL : WO_OOM_UNTOLD);
}

wo_oom_verdict wo_oom_judge(const wo_oom_figures *figures) {
    wo_oom_verdict verdict = {0};
    divide(figures, verdict.parts);
    wo_oom_cause hopeless = hopeless_request(figures), refused = refusal(figures);
    if (hopeless != WO_OOM_CAUSES) {
        add(&verdict, hopeless);
    } else if (refused != WO_OOM_CAUSES) {
        if (figures->grew && refused != WO_OOM_OUTSIDE) add(&verdict, WO_OOM_GROWTH);
        add(&verdict, refused);
    } else {
        weigh(&verdict, figures);
    }
    return verdict;
}
