/* Sees when a recurrent layer's weights are copied for a call. cuDNN takes them as one buffer, and
 * PyTorch makes a new one every time for a layer whose weights lie apart. Each copy is moved to a
 * site of its own, flagged WO_SITE_WEIGHT_COPY, below the one that called the layer. */
#ifndef WO_PROBE_HOOKS_CUDNN_H
#define WO_PROBE_HOOKS_CUDNN_H

#include "probe/hooks/hook.h"

wo_hook_set wo_cudnn_hooks(void);

#endif
