/* The heap snapshot's child keeps the GIL: giving it up could wait for a thread that was not
 * copied. */
#ifndef WO_PROBE_HOOKS_GIL_H
#define WO_PROBE_HOOKS_GIL_H

#include "probe/hooks/hook.h"

/* For every extension but PyTorch's, whose own hooks on these calls must come first. */
wo_hook_set wo_gil_hooks(void);

#endif
