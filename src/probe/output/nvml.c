#include "probe/output/nvml.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <unistd.h>

#include "probe/hooks/got.h"

typedef struct {
    unsigned long long total, free, used;
} nvml_memory;

typedef struct {
    unsigned pid;
    unsigned long long bytes;
    unsigned gpu_instance, compute_instance;
} nvml_process;

/* Each returns 0 on success. */
static struct {
    int (*bus_of)(char *id, int size, int device);
    int (*find)(const char *id, void **gpu);
    int (*memory)(void *gpu, nvml_memory *memory);
    int (*processes)(void *gpu, unsigned *count, nvml_process *list);
} driver;

static bool load(void) {
    static bool tried;
    if (tried) return driver.processes;
    tried = true;
    driver.bus_of =
        (__typeof__(driver.bus_of))wo_find_function("libcuda.so.1", "cuDeviceGetPCIBusId");
    void *nvml = driver.bus_of ? dlopen("libnvidia-ml.so.1", RTLD_LAZY) : NULL;
    int (*start)(void) = nvml ? (int (*)(void))dlsym(nvml, "nvmlInit_v2") : NULL;
    if (!start || start() != 0) return false;
    driver.find = (__typeof__(driver.find))dlsym(nvml, "nvmlDeviceGetHandleByPciBusId_v2");
    driver.memory = (__typeof__(driver.memory))dlsym(nvml, "nvmlDeviceGetMemoryInfo");
    if (driver.find && driver.memory)
        driver.processes =
            (__typeof__(driver.processes))dlsym(nvml, "nvmlDeviceGetComputeRunningProcesses_v3");
    return driver.processes;
}

/* In a container the driver knows processes by other numbers, but a lone one must be this. */
static int64_t own_bytes(void *gpu) {
    nvml_process list[128];
    unsigned count = sizeof list / sizeof *list;
    if (driver.processes(gpu, &count, list) != 0) return 0;
    for (unsigned i = 0; i < count; i++)
        if ((count == 1 || list[i].pid == (unsigned)getpid()) && list[i].bytes < 1ULL << 60)
            return (int64_t)list[i].bytes;
    return 0;
}

wo_gpu_memory wo_read_gpu_memory(int index) {
    char bus[32];
    void *gpu;
    nvml_memory memory;
    if (!load() || driver.bus_of(bus, sizeof bus, index) != 0 || driver.find(bus, &gpu) != 0 ||
        driver.memory(gpu, &memory) != 0)
        return (wo_gpu_memory){0};
    return (wo_gpu_memory){(int64_t)memory.total, (int64_t)memory.free, own_bytes(gpu)};
}
