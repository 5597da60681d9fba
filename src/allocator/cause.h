/* What an out-of-memory message's figures add up to, and what they say went wrong. */
#ifndef WO_ALLOCATOR_CAUSE_H
#define WO_ALLOCATOR_CAUSE_H

#include <stddef.h>

#include "allocator/message.h"

typedef enum {
    WO_OOM_BAD_SIZE,        /* no device of this kind could hold the request */
    WO_OOM_OVER_CAPACITY,   /* this one could not, even when empty */
    WO_OOM_FRACTION,        /* the process's own limit was met first */
    WO_OOM_OVERCOMMITTED,   /* PyTorch counts more than is on the device */
    WO_OOM_OTHER_PROCESSES, /* they hold what was missing */
    WO_OOM_OTHER_LIBRARY,   /* this process holds it, outside PyTorch's allocator */
    WO_OOM_FRAGMENTATION,   /* PyTorch holds it, in pieces */
    WO_OOM_REFUSED,         /* the driver refused though enough was free */
    WO_OOM_LARGE_REQUEST,   /* the request is much of the device */
    WO_OOM_FULL,            /* tensors fill the device */
    WO_OOM_HOST,            /* the system refused host memory */
    WO_OOM_OUTSIDE,         /* the failure was outside the allocator, and has no figures */
    WO_OOM_UNTOLD,          /* the figures that would tell are missing */
    WO_OOM_CAUSES
} wo_oom_cause;

/* The parts of the device. Those known add up to its capacity, unless it is overcommitted. */
typedef enum {
    WO_OOM_PART_TENSORS,
    WO_OOM_PART_PRIVATE_POOLS,
    WO_OOM_PART_FRAGMENTS,
    WO_OOM_PART_OVERHEAD, /* this process, outside the allocator */
    WO_OOM_PART_OTHERS,   /* other processes */
    WO_OOM_PART_REST,     /* whatever of the above the message does not tell apart */
    WO_OOM_PART_FREE,
    WO_OOM_PARTS
} wo_oom_part;

/* What the printed request stands for. */
typedef enum {
    WO_OOM_AS_PRINTED,
    WO_OOM_SMALL_SEGMENT, /* any tensor up to 1 MiB */
    WO_OOM_LARGE_SEGMENT, /* any of 1 to 10 MiB, or 18 to 20 */
} wo_oom_request;

typedef struct {
    wo_oom_cause causes[WO_OOM_CAUSES]; /* the likeliest first; at least one */
    size_t cause_count;
    int64_t parts[WO_OOM_PARTS]; /* bytes, or WO_OOM_UNKNOWN */
    wo_oom_request request;
} wo_oom_verdict;

wo_oom_verdict wo_oom_judge(const wo_oom_message *message);

#endif
