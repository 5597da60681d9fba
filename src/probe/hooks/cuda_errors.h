/* Sees CUDA itself run out of memory, which PyTorch's allocator does not report: in making a
 * context or a cuBLAS handle, loading a kernel, or pinning host memory. */
#ifndef WO_PROBE_HOOKS_CUDA_ERRORS_H
#define WO_PROBE_HOOKS_CUDA_ERRORS_H

#include "probe/hooks/hook.h"

wo_hook_set wo_cuda_error_hooks(void);

#endif
