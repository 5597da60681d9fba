/* Device memory: which addresses are taken, and what they cost the GPU. */
#ifndef WO_SIM_MEMORY_H
#define WO_SIM_MEMORY_H

#include "simulator/api.h"
#include "simulator/ranges.h"

/* The driver takes memory from the GPU in pages of this size. */
enum { WO_SIM_PAGE = 2 << 20 };

typedef enum {
    WO_SIM_PLAIN,    /* cudaMalloc */
    WO_SIM_POOLED,   /* cudaMallocAsync */
    WO_SIM_RESERVED, /* addresses alone, for expandable segments */
} wo_sim_kind;

typedef struct {
    size_t used, used_high, reserved, reserved_high;
} wo_sim_pool;

/* These return a CUDA status. */
int wo_sim_allocate(void **address, size_t size, int device, wo_sim_kind kind);
int wo_sim_release(void *address);
int wo_sim_memory_info(size_t *free_bytes, size_t *total_bytes);

/* The allocation that holds the address. Its size is 0 if there is none. */
wo_sim_range wo_sim_allocation_at(const void *address);

/* Each device has one pool for cudaMallocAsync, which keeps what is freed until it is trimmed. */
wo_sim_pool wo_sim_read_pool(int device);
void wo_sim_trim_pool(int device, size_t keep);
void wo_sim_reset_used_high(int device);
void wo_sim_reset_reserved_high(int device);

#endif
