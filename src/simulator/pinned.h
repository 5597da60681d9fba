/* Host memory that CUDA knows of. It is real memory, but is not locked into RAM. */
#ifndef WO_SIM_PINNED_H
#define WO_SIM_PINNED_H

#include "simulator/api.h"

/* The values of cudaMemoryType. */
typedef enum { WO_SIM_PAGEABLE, WO_SIM_PINNED, WO_SIM_DEVICE, WO_SIM_MANAGED } wo_sim_memory_type;

/* These return a CUDA status. */
int wo_sim_host_allocate(void **address, size_t size, wo_sim_memory_type type);
int wo_sim_host_release(void *address);
int wo_sim_host_register(void *address, size_t size);
int wo_sim_host_unregister(void *address);

wo_sim_memory_type wo_sim_type_at(const void *address);

#endif
