/* Lists the largest tensors of some moment, with those that are alike taken together. Needs the GIL
 * and wo_guarded(). */
#ifndef WO_PROBE_POSTMORTEM_LARGEST_H
#define WO_PROBE_POSTMORTEM_LARGEST_H

#include "probe/tracking/state.h"

/* Each adds to the recording. The stack's variables name the tensors that they hold. */
void wo_record_peak_tensors(const wo_breakdown *shares);
void wo_record_error_tensors(const wo_breakdown *shares, const wo_stack *stack);

#endif
