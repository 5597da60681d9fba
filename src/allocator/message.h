/* An out-of-memory message, as its figures. */
#ifndef WO_ALLOCATOR_MESSAGE_H
#define WO_ALLOCATOR_MESSAGE_H

#include <stdbool.h>
#include <stdint.h>

#define WO_OOM_UNKNOWN ((int64_t)-1)

typedef enum {
    WO_OOM_NO_FIGURE,
    WO_OOM_DEVICE, /* its index */
    WO_OOM_REQUESTED,
    WO_OOM_CAPACITY,
    WO_OOM_FREE,
    WO_OOM_ALLOCATED,
    WO_OOM_RESERVED,
    WO_OOM_UNALLOCATED,   /* reserved less allocated, which some wordings give instead */
    WO_OOM_ALLOWED,       /* the per-process memory fraction */
    WO_OOM_PRIVATE_POOLS, /* free space in them, which is counted as allocated */
    WO_OOM_THIS_PROCESS,
    WO_OOM_A_PROCESS, /* the smallest numbered process that may be this one */
    WO_OOM_METAL,     /* MPS's "other allocations" */
    WO_OOM_FIGURES
} wo_oom_figure;

typedef enum {
    WO_OOM_ANY_BACKEND,
    WO_OOM_CUDA,
    WO_OOM_HIP,
    WO_OOM_XPU,
    WO_OOM_MPS,
    WO_OOM_CPU,
} wo_oom_backend;

typedef enum {
    WO_OOM_ALLOCATOR, /* PyTorch's usual allocator gave up */
    WO_OOM_ASYNC,     /* backend:cudaMallocAsync gave up */
    WO_OOM_DRIVER,    /* a call outside the allocator failed */
    WO_OOM_WARNING,   /* one attempt failed; the allocator may yet have succeeded */
} wo_oom_form;

typedef struct {
    wo_oom_backend backend;
    wo_oom_form form;
    int64_t figures[WO_OOM_FIGURES]; /* bytes, below 2^61, or WO_OOM_UNKNOWN */
    bool absurd;                     /* the request was for 1 EiB or more */
    bool old_advice; /* it names max_split_size_mb, so it may predate expandable segments */
    uint64_t line;   /* where it starts, from 1 */
} wo_oom_message;

#endif
