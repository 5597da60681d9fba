/* Why an allocation failed, from whichever of its figures are known. `whyoom run` takes them from a
 * recording, and `whyoom explain` from an error message. */
#ifndef WO_ANALYSIS_OOM_H
#define WO_ANALYSIS_OOM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define WO_OOM_UNKNOWN ((int64_t)-1)

typedef enum {
    WO_OOM_ON_GPU,    /* PyTorch's allocator, on a device with memory of its own */
    WO_OOM_ON_MPS,    /* the capacity is this process's allowance, and nothing says what is free */
    WO_OOM_ON_HOST,   /* the CPU allocator */
    WO_OOM_IN_DRIVER, /* a call outside any allocator of PyTorch's */
} wo_oom_place;

/* Sizes are bytes, at most WO_OOM_LARGEST, or WO_OOM_UNKNOWN. Start from wo_oom_unknown(). */
typedef struct {
    wo_oom_place place;
    int64_t requested, capacity, free, allocated, reserved;
    int64_t allowed;       /* the per-process memory fraction */
    int64_t private_pools; /* free space in them, which is counted as allocated */
    int64_t process;       /* all that this process has on the device */
    int64_t overhead;      /* what it has outside the allocator, where that is given apart */
    bool absurd;           /* the request was too large to be given */
    bool grew;             /* much of what is allocated was seen to pile up */
} wo_oom_figures;

#define WO_OOM_LARGEST ((int64_t)1 << 61)

typedef enum {
    WO_OOM_BAD_SIZE,        /* no device of this kind could hold the request */
    WO_OOM_OVER_CAPACITY,   /* this one could not, even when empty */
    WO_OOM_GROWTH,          /* memory piled up from one iteration to the next */
    WO_OOM_FRACTION,        /* the process's own limit was met first */
    WO_OOM_OVERCOMMITTED,   /* PyTorch counts more than is on the device */
    WO_OOM_OTHER_PROCESSES, /* they hold what was missing */
    WO_OOM_OTHER_LIBRARY,   /* this process holds it, outside PyTorch's allocator */
    WO_OOM_PRIVATE_POOLS,   /* PyTorch holds it, for CUDA graphs alone */
    WO_OOM_FRAGMENTATION,   /* PyTorch holds it, in pieces */
    WO_OOM_REFUSED,         /* the driver refused though enough was free */
    WO_OOM_LARGE_REQUEST,   /* the request is much of the device */
    WO_OOM_FULL,            /* tensors fill the device */
    WO_OOM_HOST,            /* the system refused host memory */
    WO_OOM_OUTSIDE, /* the failure was outside the allocator, and nothing else explains it */
    WO_OOM_UNTOLD,  /* the figures that would tell are missing */
    WO_OOM_CAUSES
} wo_oom_cause;

/* The parts of the device. Those known add up to its capacity, unless it is overcommitted. */
typedef enum {
    WO_OOM_PART_TENSORS,
    WO_OOM_PART_PRIVATE_POOLS,
    WO_OOM_PART_FRAGMENTS,
    WO_OOM_PART_OVERHEAD, /* this process, outside the allocator */
    WO_OOM_PART_OTHERS,   /* other processes */
    WO_OOM_PART_REST,     /* whatever of the above the figures do not tell apart */
    WO_OOM_PART_FREE,
    WO_OOM_PARTS
} wo_oom_part;

typedef struct {
    wo_oom_cause causes[WO_OOM_CAUSES]; /* the likeliest first; at least one */
    size_t cause_count;
    int64_t parts[WO_OOM_PARTS]; /* bytes, or WO_OOM_UNKNOWN */
    bool crowded_out; /* other processes are a cause, and hold more than this one's tensors */
} wo_oom_verdict;

wo_oom_figures wo_oom_unknown(wo_oom_place place);
wo_oom_verdict wo_oom_judge(const wo_oom_figures *figures);

#endif
