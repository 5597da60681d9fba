/* Sees Python start a thread. */
#ifndef WO_PROBE_HOOKS_THREADS_H
#define WO_PROBE_HOOKS_THREADS_H

#include "probe/hooks/hook.h"

wo_hook_set wo_thread_hooks(void);

#endif
