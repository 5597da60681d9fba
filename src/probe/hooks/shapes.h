/* Hooks the two functions through which PyTorch makes nearly every tensor, for its shape. */
#ifndef WO_PROBE_HOOKS_SHAPES_H
#define WO_PROBE_HOOKS_SHAPES_H

#include "probe/hooks/hook.h"

wo_hook_set wo_shape_hooks(void);

#endif
