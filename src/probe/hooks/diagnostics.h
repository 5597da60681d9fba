/* Keeps PyTorch's warnings and C++ stack traces from what the probe asks of it. The probe avoids
 * the questions that it knows to fail, but freed graphs cannot be told apart without asking. */
#ifndef WO_PROBE_HOOKS_DIAGNOSTICS_H
#define WO_PROBE_HOOKS_DIAGNOSTICS_H

#include "probe/hooks/hook.h"

wo_hook_set wo_diagnostic_hooks(void);

#endif
