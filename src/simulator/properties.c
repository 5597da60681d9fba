#include "simulator/properties.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "simulator/devices.h"
#include "simulator/settings.h"

/* cudaDeviceProp starts alike in CUDA 12 and 13. */
typedef struct {
    char name[256];
    unsigned char uuid[16];
    char luid[8];
    unsigned luid_mask;
    size_t total_memory;
} properties_head;

enum { SIZE_IN_12 = 1032, SIZE_IN_13 = 1008 };

/* Where its other fields lie, or 0 for one that is gone. Of a size_t the low half is written. */
static const struct {
    wo_sim_attribute attribute;
    unsigned short in_12, in_13;
} fields[] = {
    {WO_SIM_THREADS_PER_BLOCK, 320, 320},
    {WO_SIM_BLOCK_X, 324, 324},
    {WO_SIM_BLOCK_Y, 328, 328},
    {WO_SIM_BLOCK_Z, 332, 332},
    {WO_SIM_GRID_X, 336, 336},
    {WO_SIM_GRID_Y, 340, 340},
    {WO_SIM_GRID_Z, 344, 344},
    {WO_SIM_DEFAULT_SHARED_PER_BLOCK, 296, 296},
    {WO_SIM_CONSTANT_MEMORY, 352, 352},
    {WO_SIM_WARP_SIZE, 308, 308},
    {WO_SIM_PITCH, 312, 312},
    {WO_SIM_REGISTERS_PER_BLOCK, 304, 304},
    {WO_SIM_CLOCK_RATE, 348, 0},
    {WO_SIM_TEXTURE_ALIGNMENT, 368, 368},
    {WO_SIM_SM_COUNT, 388, 384},
    {WO_SIM_CAN_MAP_HOST_MEMORY, 400, 392},
    {WO_SIM_CONCURRENT_KERNELS, 576, 560},
    {WO_SIM_PCI_BUS, 584, 568},
    {WO_SIM_MEMORY_CLOCK_RATE, 608, 0},
    {WO_SIM_MEMORY_BUS_WIDTH, 612, 592},
    {WO_SIM_L2_CACHE, 616, 596},
    {WO_SIM_THREADS_PER_SM, 624, 604},
    {WO_SIM_UNIFIED_ADDRESSING, 604, 588},
    {WO_SIM_MAJOR, 360, 360},
    {WO_SIM_MINOR, 364, 364},
    {WO_SIM_STREAM_PRIORITIES, 628, 608},
    {WO_SIM_SHARED_PER_SM, 640, 624},
    {WO_SIM_REGISTERS_PER_SM, 648, 632},
    {WO_SIM_MANAGED_MEMORY, 652, 636},
    {WO_SIM_CONCURRENT_MANAGED_ACCESS, 676, 656},
    {WO_SIM_HOST_POINTER_FOR_REGISTERED, 684, 664},
    {WO_SIM_COOPERATIVE_LAUNCH, 688, 668},
    {WO_SIM_SHARED_PER_BLOCK, 696, 672},
    {WO_SIM_HOST_REGISTER, 728, 704},
    {WO_SIM_BLOCKS_PER_SM, 712, 688},
    {WO_SIM_RESERVED_SHARED_PER_BLOCK, 720, 696},
    {WO_SIM_MEMORY_POOLS, 744, 720},
    {WO_SIM_CLUSTER_LAUNCH, 772, 748},
};

int wo_sim_read_attribute(int attribute, int gpu) {
    const wo_sim_settings *sim = wo_sim();
    switch (attribute) {
    case WO_SIM_THREADS_PER_BLOCK:
    case WO_SIM_BLOCK_X:
    case WO_SIM_BLOCK_Y:
        return 1024;
    case WO_SIM_BLOCK_Z:
        return 64;
    case WO_SIM_GRID_X:
    case WO_SIM_PITCH:
        return INT32_MAX;
    case WO_SIM_GRID_Y:
    case WO_SIM_GRID_Z:
        return 65535;
    case WO_SIM_DEFAULT_SHARED_PER_BLOCK:
        return 48 << 10;
    case WO_SIM_CONSTANT_MEMORY:
    case WO_SIM_REGISTERS_PER_BLOCK:
    case WO_SIM_REGISTERS_PER_SM:
        return 65536;
    case WO_SIM_WARP_SIZE:
        return 32;
    case WO_SIM_TEXTURE_ALIGNMENT:
        return 512;
    /* Speeds are those of a middling GPU. */
    case WO_SIM_CLOCK_RATE:
        return 1700000;
    case WO_SIM_MEMORY_CLOCK_RATE:
        return 9500000;
    case WO_SIM_MEMORY_BUS_WIDTH:
        return 384;
    case WO_SIM_PCI_BUS:
        return wo_sim_pci_bus(gpu);
    case WO_SIM_MAJOR:
        return sim->capability / 10;
    case WO_SIM_MINOR:
        return sim->capability % 10;
    case WO_SIM_SM_COUNT:
        return sim->sm_count;
    case WO_SIM_L2_CACHE:
        return sim->l2_cache;
    case WO_SIM_THREADS_PER_SM:
        return sim->threads_per_sm;
    case WO_SIM_BLOCKS_PER_SM:
        return sim->blocks_per_sm;
    case WO_SIM_SHARED_PER_SM:
        return sim->shared_per_sm;
    case WO_SIM_SHARED_PER_BLOCK:
        return sim->shared_per_block;
    case WO_SIM_RESERVED_SHARED_PER_BLOCK:
        return sim->capability >= 80 ? 1024 : 0;
    case WO_SIM_CLUSTER_LAUNCH:
        return sim->capability >= 90;
    case WO_SIM_CAN_MAP_HOST_MEMORY:
    case WO_SIM_CONCURRENT_KERNELS:
    case WO_SIM_UNIFIED_ADDRESSING:
    case WO_SIM_STREAM_PRIORITIES:
    case WO_SIM_MANAGED_MEMORY:
    case WO_SIM_CONCURRENT_MANAGED_ACCESS:
    case WO_SIM_HOST_POINTER_FOR_REGISTERED:
    case WO_SIM_COOPERATIVE_LAUNCH:
    case WO_SIM_HOST_REGISTER:
    case WO_SIM_VIRTUAL_MEMORY:
    case WO_SIM_FILE_DESCRIPTOR_HANDLES:
    case WO_SIM_MEMORY_POOLS:
        return 1;
    default:
        return 0;
    }
}

void wo_sim_read_properties(void *properties, int cuda_major, int gpu) {
    bool is_12 = cuda_major == 12;
    memset(properties, 0, is_12 ? SIZE_IN_12 : SIZE_IN_13);
    properties_head *head = properties;
    snprintf(head->name, sizeof head->name, "%s", wo_sim()->name);
    wo_sim_uuid(gpu, head->uuid);
    head->total_memory = wo_sim()->memory;
    for (size_t i = 0; i < WO_COUNT(fields); i++) {
        size_t offset = is_12 ? fields[i].in_12 : fields[i].in_13;
        int value = wo_sim_read_attribute((int)fields[i].attribute, gpu);
        if (offset) memcpy((char *)properties + offset, &value, sizeof value);
    }
}
