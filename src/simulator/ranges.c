#include "simulator/ranges.h"

/* The index of the first range that starts at the address or below it. */
static size_t first_below(const wo_sim_ranges *ranges, uintptr_t address) {
    size_t low = 0, high = ranges->len;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (ranges->at[middle].start > address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

wo_sim_range *wo_sim_range_at(const wo_sim_ranges *ranges, uintptr_t address) {
    size_t i = first_below(ranges, address);
    return i < ranges->len && address - ranges->at[i].start < ranges->at[i].size ? &ranges->at[i]
                                                                                 : NULL;
}

void wo_sim_range_add(wo_sim_ranges *ranges, wo_sim_range range) {
    size_t i = first_below(ranges, range.start);
    WO_PUSH(*ranges, range);
    memmove(&ranges->at[i + 1], &ranges->at[i], (ranges->len - 1 - i) * sizeof range);
    ranges->at[i] = range;
}

void wo_sim_range_remove(wo_sim_ranges *ranges, wo_sim_range *range) {
    size_t after = --ranges->len - (size_t)(range - ranges->at);
    memmove(range, range + 1, after * sizeof *range);
}

uintptr_t wo_sim_range_gap(const wo_sim_ranges *ranges, uintptr_t low, uintptr_t high, size_t size,
                           size_t alignment) {
    for (size_t i = 0; i <= ranges->len; i++) {
        uintptr_t floor = i < ranges->len ? ranges->at[i].start + ranges->at[i].size : low;
        uintptr_t start = (high - size) & ~(uintptr_t)(alignment - 1);
        if (high - floor >= size && start >= floor) return start;
        if (i < ranges->len) high = ranges->at[i].start;
    }
    return 0;
}
