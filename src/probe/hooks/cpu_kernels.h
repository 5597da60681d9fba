/* Counts the kernels that oneDNN compiles for the CPU. It exports nothing, but it writes each
 * kernel to pages of its own, and then makes those executable. */
#ifndef WO_PROBE_HOOKS_CPU_KERNELS_H
#define WO_PROBE_HOOKS_CPU_KERNELS_H

#include <stdint.h>

#include "probe/hooks/hook.h"

wo_hook_set wo_cpu_kernel_hooks(void);
long wo_cpu_kernel_count(void);
/* Where the latest was made. */
uint32_t wo_cpu_kernel_site(void);

#endif
