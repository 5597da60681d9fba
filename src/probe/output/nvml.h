/* What NVIDIA's driver says of a GPU, through NVML if that is installed. It makes no call that
 * needs a CUDA context, so it cannot disturb a stream or a graph capture. */
#ifndef WO_PROBE_OUTPUT_NVML_H
#define WO_PROBE_OUTPUT_NVML_H

#include <stdint.h>

/* Each is 0 if unknown. */
typedef struct {
    int64_t capacity, free;
    int64_t process_bytes; /* the figure that nvidia-smi shows for this process */
} wo_gpu_memory;

/* `index` is CUDA's, which CUDA_VISIBLE_DEVICES may have reordered. */
wo_gpu_memory wo_read_gpu_memory(int index);

#endif
