/* Measures each kind of waste at a device's peak, or at an error. Whether it is worth a word is for
 * the engine to say. Needs the GIL and wo_guarded(). */
#ifndef WO_PROBE_POSTMORTEM_WASTE_H
#define WO_PROBE_POSTMORTEM_WASTE_H

#include "probe/postmortem/cues.h"

/* Each adds to the recording. */
void wo_record_peak_waste(const wo_breakdown *shares, unsigned device);
void wo_record_error_waste(const wo_breakdown *shares, const wo_scene *scene,
                           const wo_failure_row *failure, bool will_reduce);

#endif
