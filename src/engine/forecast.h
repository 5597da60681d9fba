/* When a finding's growth will use up the memory that is left. */
#ifndef WO_ENGINE_FORECAST_H
#define WO_ENGINE_FORECAST_H

#include "engine/finding.h"

typedef struct {
    const char *against; /* "limit", "card", "cgroup" or "machine"; NULL if there is no forecast */
    double free, steps, seconds;
} wo_forecast;

/* Counted from the last iteration that was recorded. */
wo_forecast wo_forecast_for(const wo_finding *finding);
/* Whether it alone would soon end a job that has not finished. */
bool wo_is_doomed(const wo_finding *finding);
/* The device that the finding's tensors are on. */
int64_t wo_finding_device(const wo_finding *finding);

#endif
