/* The segments of the caching allocator, from PyTorch's own allocator snapshot. Everything needs
 * the GIL and wo_guarded(), and leaves no error set. */
#ifndef WO_PROBE_COMPAT_TORCH_SEGMENTS_H
#define WO_PROBE_COMPAT_TORCH_SEGMENTS_H

#include <Python.h>
#include <stdbool.h>

#include "base/vec.h"

typedef struct {
    int gpu;
    uint64_t stream;
    uint64_t pool; /* identifies a private pool; 0 for the ordinary one */
    int64_t size, allocated;
    bool expandable;
} wo_gpu_segment;

typedef struct {
    int gpu;
    uintptr_t address;
    uint64_t size;
} wo_gpu_block;

typedef struct {
    WO_VEC(wo_gpu_segment) segments;
    WO_VEC(wo_gpu_block) blocks; /* those in use */
} wo_gpu_segments;

/* Both lists are empty if CUDA has not started or another allocator serves it. So they are while
 * the program records memory history: PyTorch would then look up the symbols of every stack. */
wo_gpu_segments wo_read_gpu_segments(void);
void wo_gpu_segments_free(wo_gpu_segments *self);

/* The base type of torch.cuda.CUDAGraph, or NULL. */
PyTypeObject *wo_cuda_graph_type(void);
/* Only in the heap snapshot's child: the pool of such a graph, or 0 if it has captured nothing. */
uint64_t wo_cuda_graph_pool(PyObject *graph);

#endif
