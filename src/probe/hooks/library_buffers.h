/* Tells what a block is from what cuBLAS or cuDNN is handed it for. Such a block looks like one of
 * the results of the operation that made it, so it is moved to a site of its own below that one.
 *
 * Workspaces are made by whichever operation first needs them, and kept for good. A recurrent layer
 * whose weights lie apart gets a copy of them for every call, since cuDNN takes them as one. */
#ifndef WO_PROBE_HOOKS_LIBRARY_BUFFERS_H
#define WO_PROBE_HOOKS_LIBRARY_BUFFERS_H

#include "probe/hooks/hook.h"

wo_hook_set wo_library_buffer_hooks(void);

#endif
