/* PyTorch's changes of the current GPU. The first to each makes a context there, which takes some
 * hundreds of MiB. */
#ifndef WO_PROBE_HOOKS_GPU_SWITCHES_H
#define WO_PROBE_HOOKS_GPU_SWITCHES_H

#include "probe/hooks/hook.h"

wo_hook_set wo_gpu_switch_hooks(void);

/* The GPU that there was just no room to switch to, or else the current one; -1 if unknown. */
int wo_take_failed_gpu(void);

/* To set a memory fraction, older PyTorch switches to that GPU and asks for its size. From this
 * call until one with 0 it switches to none, and is told `bytes`. */
void wo_stand_in_for_gpu(size_t bytes);

#endif
