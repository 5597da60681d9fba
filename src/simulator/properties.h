/* What a device says of itself. */
#ifndef WO_SIM_PROPERTIES_H
#define WO_SIM_PROPERTIES_H

/* The runtime and the driver number the attributes alike. */
typedef enum {
    WO_SIM_THREADS_PER_BLOCK = 1,
    WO_SIM_BLOCK_X = 2,
    WO_SIM_BLOCK_Y = 3,
    WO_SIM_BLOCK_Z = 4,
    WO_SIM_GRID_X = 5,
    WO_SIM_GRID_Y = 6,
    WO_SIM_GRID_Z = 7,
    WO_SIM_DEFAULT_SHARED_PER_BLOCK = 8,
    WO_SIM_CONSTANT_MEMORY = 9,
    WO_SIM_WARP_SIZE = 10,
    WO_SIM_PITCH = 11,
    WO_SIM_REGISTERS_PER_BLOCK = 12,
    WO_SIM_CLOCK_RATE = 13,
    WO_SIM_TEXTURE_ALIGNMENT = 14,
    WO_SIM_SM_COUNT = 16,
    WO_SIM_CAN_MAP_HOST_MEMORY = 19,
    WO_SIM_CONCURRENT_KERNELS = 31,
    WO_SIM_PCI_BUS = 33,
    WO_SIM_MEMORY_CLOCK_RATE = 36,
    WO_SIM_MEMORY_BUS_WIDTH = 37,
    WO_SIM_L2_CACHE = 38,
    WO_SIM_THREADS_PER_SM = 39,
    WO_SIM_UNIFIED_ADDRESSING = 41,
    WO_SIM_MAJOR = 75,
    WO_SIM_MINOR = 76,
    WO_SIM_STREAM_PRIORITIES = 78,
    WO_SIM_SHARED_PER_SM = 81,
    WO_SIM_REGISTERS_PER_SM = 82,
    WO_SIM_MANAGED_MEMORY = 83,
    WO_SIM_CONCURRENT_MANAGED_ACCESS = 89,
    WO_SIM_HOST_POINTER_FOR_REGISTERED = 91,
    WO_SIM_COOPERATIVE_LAUNCH = 95,
    WO_SIM_SHARED_PER_BLOCK = 97,
    WO_SIM_HOST_REGISTER = 99,
    WO_SIM_VIRTUAL_MEMORY = 102,
    WO_SIM_FILE_DESCRIPTOR_HANDLES = 103,
    WO_SIM_BLOCKS_PER_SM = 106,
    WO_SIM_RESERVED_SHARED_PER_BLOCK = 111,
    WO_SIM_MEMORY_POOLS = 115,
    WO_SIM_CLUSTER_LAUNCH = 120,
} wo_sim_attribute;

/* Any other attribute is 0: a feature that the GPU does not have. */
int wo_sim_read_attribute(int attribute, int gpu);

/* Fills a cudaDeviceProp, as that major version of CUDA lays it out. */
void wo_sim_read_properties(void *properties, int cuda_major, int gpu);

#endif
