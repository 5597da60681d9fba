/* Address ranges that do not overlap, kept from the highest to the lowest. The caller locks. */
#ifndef WO_SIM_RANGES_H
#define WO_SIM_RANGES_H

#include "base/vec.h"

typedef struct {
    uintptr_t start;
    size_t size;
    int device, kind;
} wo_sim_range;

typedef WO_VEC(wo_sim_range) wo_sim_ranges;

/* The range that holds the address, or NULL. Valid until the next change. */
wo_sim_range *wo_sim_range_at(const wo_sim_ranges *ranges, uintptr_t address);
void wo_sim_range_add(wo_sim_ranges *ranges, wo_sim_range range);
void wo_sim_range_remove(wo_sim_ranges *ranges, wo_sim_range *range);

/* The highest aligned start between `low` and `high` that has `size` free bytes, or 0. */
uintptr_t wo_sim_range_gap(const wo_sim_ranges *ranges, uintptr_t low, uintptr_t high, size_t size,
                           size_t alignment);

#endif
