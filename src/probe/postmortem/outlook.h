/* What the program would have gone on to do, had an error not cut it off. Only its code can say, so
 * here names count. Needs the GIL and wo_guarded(). */
#ifndef WO_PROBE_POSTMORTEM_OUTLOOK_H
#define WO_PROBE_POSTMORTEM_OUTLOOK_H

#include "probe/compat/cpython/frames.h"

/* Whether a model is running, and is in eval mode. */
bool wo_evaluates(const wo_stack *stack);
/* Whether a backward() may yet use the graph that is being built. In doubt it may. */
bool wo_may_differentiate(const wo_stack *stack, bool has_optimizer);
/* Whether the user's running line goes on to reduce its result, or the next to read that does. */
bool wo_goes_on_to_reduce(const wo_stack *stack);

#endif
