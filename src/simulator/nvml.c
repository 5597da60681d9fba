/* NVML, which sees all of the machine's GPUs. A handle is the GPU's number plus one. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "simulator/devices.h"
#include "simulator/settings.h"
#include "simulator/usage.h"

enum { INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7 };

static int gpu_of(uintptr_t handle) { return (int)handle - 1; }

static int check(uintptr_t handle) {
    return handle && handle <= (uintptr_t)wo_sim()->count ? WO_SIM_OK : INVALID_ARGUMENT;
}

WO_API int nvmlInit_v2(void) { return WO_SIM_OK; }
WO_SIM_ALIAS(nvmlInit, nvmlInit_v2);
WO_SIM_ALIAS(nvmlInitWithFlags, nvmlInit_v2);
WO_SIM_ALIAS(nvmlShutdown, nvmlInit_v2);

WO_API const char *nvmlErrorString(int status) {
    return status == NOT_SUPPORTED ? "Not Supported" : status ? "Invalid Argument" : "Success";
}

WO_API int nvmlSystemGetCudaDriverVersion_v2(int *version) {
    *version = wo_sim()->cuda_version;
    return WO_SIM_OK;
}
WO_SIM_ALIAS(nvmlSystemGetCudaDriverVersion, nvmlSystemGetCudaDriverVersion_v2);

WO_API int nvmlSystemGetDriverVersion(char *version, unsigned size) {
    snprintf(version, size, "%s", wo_sim()->cuda_version >= 13000 ? "580.0.0" : "575.0.0");
    return WO_SIM_OK;
}

WO_API int nvmlDeviceGetCount_v2(unsigned *count) {
    *count = (unsigned)wo_sim()->count;
    return WO_SIM_OK;
}

WO_API int nvmlDeviceGetHandleByIndex_v2(unsigned gpu, uintptr_t *handle) {
    *handle = (uintptr_t)gpu + 1;
    return check(*handle);
}

/* The text is domain:bus:device.function, in hexadecimal. */
WO_API int nvmlDeviceGetHandleByPciBusId_v2(const char *text, uintptr_t *handle) {
    const char *bus = strchr(text, ':');
    for (int gpu = 0; bus && gpu < wo_sim()->count; gpu++)
        if (strtol(bus + 1, NULL, 16) == wo_sim_pci_bus(gpu))
            return nvmlDeviceGetHandleByIndex_v2((unsigned)gpu, handle);
    return NOT_FOUND;
}

WO_API int nvmlDeviceGetIndex(uintptr_t handle, int *gpu) {
    *gpu = gpu_of(handle);
    return check(handle);
}

WO_API int nvmlDeviceGetName(uintptr_t handle, char *name, unsigned size) {
    snprintf(name, size, "%s", wo_sim()->name);
    return check(handle);
}

WO_API int nvmlDeviceGetUUID(uintptr_t handle, char *uuid, unsigned size) {
    wo_sim_uuid_text(gpu_of(handle), uuid, size);
    return check(handle);
}

WO_API int nvmlDeviceGetCudaComputeCapability(uintptr_t handle, int *major, int *minor) {
    *major = wo_sim()->capability / 10;
    *minor = wo_sim()->capability % 10;
    return check(handle);
}

typedef struct {
    uint64_t total, free, used;
} memory;

typedef struct {
    unsigned version;
    uint64_t total, reserved, free, used;
} memory_v2;

WO_API int nvmlDeviceGetMemoryInfo(uintptr_t handle, memory *info) {
    if (check(handle)) return INVALID_ARGUMENT;
    size_t left = wo_sim_free_bytes(gpu_of(handle));
    *info = (memory){wo_sim()->memory, left, wo_sim()->memory - left};
    return WO_SIM_OK;
}

WO_API int nvmlDeviceGetMemoryInfo_v2(uintptr_t handle, memory_v2 *info) {
    memory plain;
    int status = nvmlDeviceGetMemoryInfo(handle, &plain);
    if (!status) *info = (memory_v2){info->version, plain.total, 0, plain.free, plain.used};
    return status;
}

/* The first version of the call has only the first two fields. */
typedef struct {
    unsigned pid;
    uint64_t bytes;
    unsigned gpu_instance, compute_instance;
} process;

static int list_processes(uintptr_t handle, unsigned *count, char *rows, size_t row_size) {
    if (check(handle)) return INVALID_ARGUMENT;
    wo_sim_user users[WO_SIM_MAX_PROCESSES];
    unsigned room = rows ? *count : 0;
    *count = (unsigned)wo_sim_users(gpu_of(handle), users);
    if (*count > room) return INSUFFICIENT_SIZE;
    for (size_t i = 0; rows && i < *count; i++) {
        process row = {(unsigned)users[i].pid, users[i].bytes, UINT_MAX, UINT_MAX};
        memcpy(rows + i * row_size, &row, row_size);
    }
    return WO_SIM_OK;
}

WO_API int nvmlDeviceGetComputeRunningProcesses(uintptr_t handle, unsigned *count, char *rows) {
    return list_processes(handle, count, rows, offsetof(process, gpu_instance));
}

WO_API int nvmlDeviceGetComputeRunningProcesses_v3(uintptr_t handle, unsigned *count, char *rows) {
    return list_processes(handle, count, rows, sizeof(process));
}
WO_SIM_ALIAS(nvmlDeviceGetComputeRunningProcesses_v2, nvmlDeviceGetComputeRunningProcesses_v3);

/* The start of every version of nvmlGpuFabricInfoV_t. A state of 0 says that there is no fabric. */
typedef struct {
    unsigned version;
    unsigned char cluster[16];
    int status;
    unsigned clique;
    unsigned char state;
} fabric;

WO_API int nvmlDeviceGetGpuFabricInfoV(uintptr_t handle, fabric *info) {
    *info = (fabric){.version = info->version};
    return check(handle);
}

/* Programs log these, and would stop if they could not. The GPU is always idle. */
WO_API int nvmlDeviceGetUtilizationRates(uintptr_t handle, unsigned rates[static 2]) {
    rates[0] = rates[1] = 0;
    return check(handle);
}

WO_API int nvmlDeviceGetPowerUsage(uintptr_t handle, unsigned *reading) {
    *reading = 0;
    return check(handle);
}

WO_API int nvmlDeviceGetTemperature(uintptr_t handle, int sensor WO_UNUSED, unsigned *reading) {
    return nvmlDeviceGetPowerUsage(handle, reading);
}
WO_SIM_ALIAS(nvmlDeviceGetClockInfo, nvmlDeviceGetTemperature);
WO_SIM_ALIAS(nvmlDeviceGetMaxClockInfo, nvmlDeviceGetTemperature);

/* As on a GPU without NVLink. */
WO_API int nvmlDeviceGetNvLinkRemoteDeviceType(void) { return NOT_SUPPORTED; }
WO_SIM_ALIAS(nvmlDeviceGetNvLinkRemotePciInfo_v2, nvmlDeviceGetNvLinkRemoteDeviceType);
