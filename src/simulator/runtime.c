/* The CUDA runtime: devices and memory. */
#include <stdio.h>

#include "simulator/contents.h"
#include "simulator/devices.h"
#include "simulator/errors.h"
#include "simulator/memory.h"
#include "simulator/notes.h"
#include "simulator/pinned.h"
#include "simulator/properties.h"
#include "simulator/settings.h"

static int check(int device) {
    return wo_sim_result(wo_sim_gpu_of(device) < 0 ? WO_SIM_INVALID_DEVICE : WO_SIM_OK);
}

WO_API int cudaRuntimeGetVersion(int *version) {
    *version = wo_sim()->cuda_version;
    return WO_SIM_OK;
}
WO_SIM_ALIAS(cudaDriverGetVersion, cudaRuntimeGetVersion);

WO_API int cudaGetDeviceCount(int *count) {
    *count = wo_sim_device_count();
    return wo_sim_result(*count ? WO_SIM_OK : WO_SIM_NO_DEVICE);
}

WO_API int cudaGetDevice(int *device) {
    *device = wo_sim_device();
    return WO_SIM_OK;
}

WO_API int cudaSetDevice(int device) { return wo_sim_result(wo_sim_set_device(device)); }

WO_API int cudaDeviceSynchronize(void) { return wo_sim_result(wo_sim_use(wo_sim_device())); }

static int get_properties(void *properties, int device, int cuda_major) {
    int status = check(device);
    if (!status) wo_sim_read_properties(properties, cuda_major, wo_sim_gpu_of(device));
    return status;
}

/* CUDA 12's header turns the plain name into the second. */
WO_API int cudaGetDeviceProperties(void *properties, int device) {
    return get_properties(properties, device, wo_sim()->cuda_version / 1000);
}

WO_API int cudaGetDeviceProperties_v2(void *properties, int device) {
    return get_properties(properties, device, 12);
}

WO_API int cudaDeviceGetAttribute(int *value, int attribute, int device) {
    int status = check(device);
    if (!status) *value = wo_sim_read_attribute(attribute, wo_sim_gpu_of(device));
    return status;
}
WO_SIM_ALIAS(cuDeviceGetAttribute, cudaDeviceGetAttribute);

WO_API int cudaDeviceGetPCIBusId(char *text, int size, int device) {
    int status = check(device);
    if (!status)
        snprintf(text, (size_t)size, "0000:%02X:00.0", wo_sim_pci_bus(wo_sim_gpu_of(device)));
    return status;
}
WO_SIM_ALIAS(cuDeviceGetPCIBusId, cudaDeviceGetPCIBusId);

WO_API int cudaDeviceCanAccessPeer(int *can, int device, int peer) {
    *can = device != peer;
    return check(device) ? WO_SIM_INVALID_DEVICE : check(peer);
}
WO_SIM_ALIAS(cuDeviceCanAccessPeer, cudaDeviceCanAccessPeer);

WO_API int cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes) {
    return wo_sim_result(wo_sim_memory_info(free_bytes, total_bytes));
}

WO_API int cudaMalloc(void **address, size_t size) {
    return wo_sim_result(wo_sim_allocate(address, size, wo_sim_device(), WO_SIM_PLAIN));
}

WO_API int cudaMallocAsync(void **address, size_t size) {
    return wo_sim_result(wo_sim_allocate(address, size, wo_sim_device(), WO_SIM_POOLED));
}

WO_API int cudaMallocManaged(void **address, size_t size) {
    wo_sim_guessed("managed memory, which moves between the GPU and the host (not counted)");
    return wo_sim_result(wo_sim_host_allocate(address, size, WO_SIM_MANAGED));
}

WO_API int cudaFree(void *address) {
    bool managed = wo_sim_type_at(address) == WO_SIM_MANAGED;
    return wo_sim_result(managed ? wo_sim_host_release(address) : wo_sim_release(address));
}
WO_SIM_ALIAS(cudaFreeAsync, cudaFree);

/* A pool's handle is its device's number, plus one. */
WO_API int cudaDeviceGetDefaultMemPool(uintptr_t *pool, int device) {
    *pool = (uintptr_t)device + 1;
    return check(device);
}
WO_SIM_ALIAS(cudaDeviceGetMemPool, cudaDeviceGetDefaultMemPool);

enum { RELEASE_THRESHOLD = 4, RESERVED, RESERVED_HIGH, USED, USED_HIGH };

WO_API int cudaMemPoolGetAttribute(uintptr_t handle, int attribute, void *value) {
    int device = (int)handle - 1;
    if (check(device) || attribute > USED_HIGH) return wo_sim_result(WO_SIM_INVALID_VALUE);
    wo_sim_pool pool = wo_sim_read_pool(device);
    const uint64_t sizes[] = {[RELEASE_THRESHOLD] = UINT64_MAX,
                              [RESERVED] = pool.reserved,
                              [RESERVED_HIGH] = pool.reserved_high,
                              [USED] = pool.used,
                              [USED_HIGH] = pool.used_high};
    if (attribute < RELEASE_THRESHOLD)
        *(int *)value = 1; /* each kind of reuse is allowed */
    else
        *(uint64_t *)value = sizes[attribute];
    return WO_SIM_OK;
}

WO_API int cudaMemPoolSetAttribute(uintptr_t handle, int attribute) {
    int device = (int)handle - 1, status = check(device);
    if (!status && attribute == RESERVED_HIGH) wo_sim_reset_reserved_high(device);
    if (!status && attribute == USED_HIGH) wo_sim_reset_used_high(device);
    return status;
}

WO_API int cudaMemPoolTrimTo(uintptr_t handle, size_t keep) {
    int device = (int)handle - 1, status = check(device);
    if (!status) wo_sim_trim_pool(device, keep);
    return status;
}

/* What graphs allocate is counted in the device's pool. */
WO_API int cudaDeviceGetGraphMemAttribute(int device, int attribute WO_UNUSED, uint64_t *bytes) {
    *bytes = 0;
    return check(device);
}

WO_API int cudaHostAlloc(void **address, size_t size) {
    return wo_sim_result(wo_sim_host_allocate(address, size, WO_SIM_PINNED));
}
WO_SIM_ALIAS(cudaMallocHost, cudaHostAlloc);

WO_API int cudaFreeHost(void *address) { return wo_sim_result(wo_sim_host_release(address)); }

WO_API int cudaHostRegister(void *address, size_t size) {
    return wo_sim_result(wo_sim_host_register(address, size));
}

WO_API int cudaHostUnregister(void *address) {
    return wo_sim_result(wo_sim_host_unregister(address));
}

/* Pinned memory and a kernel's variables have one address for the host and the GPU. */
WO_API int cudaHostGetDevicePointer(void **on_device, void *on_host) {
    *on_device = on_host;
    return WO_SIM_OK;
}
WO_SIM_ALIAS(cudaGetSymbolAddress, cudaHostGetDevicePointer);

typedef struct {
    int type, device;
    const void *on_device, *on_host;
} pointer_attributes;

WO_API int cudaPointerGetAttributes(pointer_attributes *attributes, const void *address) {
    wo_sim_memory_type type = wo_sim_type_at(address);
    *attributes = (pointer_attributes){
        .type = (int)type,
        .device = type == WO_SIM_PAGEABLE ? -2 : wo_sim_allocation_at(address).device,
        .on_device = type == WO_SIM_PAGEABLE ? NULL : address,
        .on_host = type == WO_SIM_DEVICE ? NULL : address,
    };
    return WO_SIM_OK;
}

WO_API int cudaMemcpy(void *to, const void *from, size_t size) {
    wo_sim_copy(to, from, size);
    return WO_SIM_OK;
}
WO_SIM_ALIAS(cudaMemcpyAsync, cudaMemcpy);

WO_API int cudaMemcpyPeer(void *to, int to_device WO_UNUSED, const void *from,
                          int from_device WO_UNUSED, size_t size) {
    return cudaMemcpy(to, from, size);
}
WO_SIM_ALIAS(cudaMemcpyPeerAsync, cudaMemcpyPeer);

WO_API int cudaMemcpy2D(void *to, size_t to_pitch, const void *from, size_t from_pitch,
                        size_t width, size_t height) {
    wo_sim_copy_rows(to, to_pitch, from, from_pitch, width, height);
    return WO_SIM_OK;
}
WO_SIM_ALIAS(cudaMemcpy2DAsync, cudaMemcpy2D);

WO_API int cudaMemset(void *to, int value, size_t size) {
    wo_sim_fill(to, &(unsigned char){(unsigned char)value}, 1, size);
    return WO_SIM_OK;
}
WO_SIM_ALIAS(cudaMemsetAsync, cudaMemset);
