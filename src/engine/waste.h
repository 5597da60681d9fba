/* Which of the waste that the probe measured is worth a word. */
#ifndef WO_ENGINE_WASTE_H
#define WO_ENGINE_WASTE_H

#include "engine/process.h"

typedef WO_VEC(wo_waste_row) wo_wastes;

/* Both give the largest first. The caller frees them. `succeeded` is whether the job did. */
wo_wastes wo_waste_at_peak(const wo_recorded *process, const wo_device_row *device, bool succeeded);
wo_wastes wo_waste_at_error(const wo_recorded *process);
/* Whether a run that fits should still be told of it. */
bool wo_is_notable_waste(const wo_waste_row *waste, const wo_device_row *device);

#endif
