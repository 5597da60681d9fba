/* The hooks on PyTorch's calls of the CUDA runtime, for the memory that it does not report: tensors
 * from outside the caching allocator, and pinned host memory. They also count the streams and CUDA
 * graphs that are made, since the caching allocator keeps memory apart for each. */
#ifndef WO_PROBE_HOOKS_CUDA_H
#define WO_PROBE_HOOKS_CUDA_H

#include "probe/hooks/hook.h"

wo_hook_set wo_cuda_hooks(void);
/* Whether the ledger gets the tensors of an allocator that wo_other_gpu_allocator() named. */
bool wo_follows_allocator(const char *name);
/* All the pinned memory that the hooks have seen allocated, freed since or not. */
long wo_pinned_bytes_seen(void);

#endif
