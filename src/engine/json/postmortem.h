/* The largest tensors and the waste of a peak or an error, and the step that failed. */
#ifndef WO_ENGINE_JSON_POSTMORTEM_H
#define WO_ENGINE_JSON_POSTMORTEM_H

#include "base/json.h"
#include "engine/waste.h"

/* Each writes keys into an object that the caller has opened. */
void wo_write_peak_contents(wo_buffer *out, const wo_recorded *process, const wo_device_row *device,
                            const wo_wastes *wastes);
/* The process must have had an error. */
void wo_write_postmortem(wo_buffer *out, const wo_recorded *process);

#endif
