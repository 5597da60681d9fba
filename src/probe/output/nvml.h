/* What NVIDIA's driver says of a GPU, through NVML if that is installed. It makes no call that
 * needs a CUDA context, so it cannot disturb a stream or a graph capture. */
#ifndef WO_PROBE_OUTPUT_NVML_H
#define WO_PROBE_OUTPUT_NVML_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Each is 0 if unknown. */
typedef struct {
    int64_t capacity, free;
    int64_t process_bytes; /* the figure that nvidia-smi shows for this process */
} wo_gpu_memory;

/* `index` is CUDA's, which CUDA_VISIBLE_DEVICES may have reordered. */
wo_gpu_memory wo_read_gpu_memory(int index);
/* The size that CUDA gives, which leaves out what the driver keeps for itself; 0 if unknown. */
int64_t wo_gpu_usable_bytes(int index);

enum { WO_MOST_GPU_USERS = 128 };

typedef struct {
    long pid;
    int64_t bytes; /* 0 if unknown */
} wo_gpu_user;

/* Returns how many there are. None is listed if this process cannot be told from them. */
size_t wo_other_gpu_users(int index, bool has_context, wo_gpu_user users[WO_MOST_GPU_USERS]);

#endif
