/* The hooks that sample host memory: malloc's family, C++'s operators, and Python's objects. */
#ifndef WO_PROBE_HOOKS_HOST_H
#define WO_PROBE_HOOKS_HOST_H

#include "probe/hooks/hook.h"

wo_hook_set wo_host_hooks(void);
/* Needs the GIL. Call it once. */
void wo_hook_python_allocator(void);

#endif
