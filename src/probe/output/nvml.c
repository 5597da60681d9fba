#include "probe/output/nvml.h"

#include <dlfcn.h>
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

static void *find_gpu(int index) {
    char bus[32];
    void *gpu;
    bool found =
        load() && driver.bus_of(bus, sizeof bus, index) == 0 && driver.find(bus, &gpu) == 0;
    return found ? gpu : NULL;
}

static size_t list_users(void *gpu, wo_gpu_user *users) {
    nvml_process list[WO_MOST_GPU_USERS];
    unsigned count = WO_MOST_GPU_USERS;
    if (!gpu || driver.processes(gpu, &count, list) != 0) return 0;
    for (unsigned i = 0; i < count; i++)
        users[i] = (wo_gpu_user){list[i].pid, list[i].bytes >> 60 ? 0 : (int64_t)list[i].bytes};
    return count;
}

/* In a container the driver knows processes by other numbers, but a lone one must be this. */
static wo_gpu_user *this_process(wo_gpu_user *users, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (count == 1 || users[i].pid == getpid()) return &users[i];
    return NULL;
}

wo_gpu_memory wo_read_gpu_memory(int index) {
    void *gpu = find_gpu(index);
    nvml_memory memory;
    if (!gpu || driver.memory(gpu, &memory) != 0) return (wo_gpu_memory){0};
    wo_gpu_user users[WO_MOST_GPU_USERS];
    const wo_gpu_user *own = this_process(users, list_users(gpu, users));
    return (wo_gpu_memory){(int64_t)memory.total, (int64_t)memory.free, own ? own->bytes : 0};
}

int64_t wo_gpu_usable_bytes(int index) {
    wo_function size_of = wo_find_function("libcuda.so.1", "cuDeviceTotalMem_v2");
    size_t bytes;
    return size_of && ((int (*)(size_t *, int))size_of)(&bytes, index) == 0 ? (int64_t)bytes : 0;
}

size_t wo_other_gpu_users(int index, bool has_context, wo_gpu_user users[WO_MOST_GPU_USERS]) {
    size_t count = list_users(find_gpu(index), users);
    if (!has_context) return count;
    wo_gpu_user *own = this_process(users, count);
    if (!own) return 0;
    *own = users[count - 1];
    return count - 1;
}
