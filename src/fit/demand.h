/* What a plan asks of a GPU: at its peak, through the allocator, and as the steps go on. */
#ifndef WO_FIT_DEMAND_H
#define WO_FIT_DEMAND_H

#include "allocator/rules.h"
#include "fit/plan.h"

typedef struct {
    int64_t allocated;              /* at the peak, as torch.cuda.max_memory_allocated() counts */
    int64_t reserved;               /* the least under which the allocator gets through */
    int64_t cached, cached_in_room; /* the most that it reserves with no limit, and in the room */
    int64_t parts[WO_PARTS];        /* of the peak, before the allocator pads any block */
    int64_t growth;                 /* bytes a step; 0 unless it is steady */
    int64_t failing_step;           /* the traced step that `room` is too small for, from 1; or 0 */
} wo_demand;

/* The most that the plan's blocks add up to. */
int64_t wo_peak_of(const wo_plan *plan);
/* `room` is what the allocator may reserve. */
wo_demand wo_measure_demand(const wo_plan *plan, const wo_recording *recording,
                            const wo_cache_settings *settings, int64_t room);

#endif
