/* cuDNN's backend API, behind convolutions and attention.
 *
 * From 9.8 the real library can choose engines and size their workspaces for a GPU that is only
 * described to it. So every call but execution goes to it, with the description in place of the
 * handle. With an older one, each graph has one engine that needs no workspace. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "simulator/cudnn.h"
#include "simulator/notes.h"
#include "simulator/properties.h"
#include "simulator/settings.h"

enum { FIRST_DEVICELESS_VERSION = 90800 };
enum { ENGINE = 2, HEURISTIC = 4, PLAN = 5, DEVICE = 38 };
enum { TYPE_HANDLE = 0, TYPE_INT64 = 3, TYPE_DESCRIPTOR = 15, TYPE_INT32 = 23, TYPE_CHAR = 24 };
enum {
    HEURISTIC_DEVICE = 204,
    CONFIGURATION_KNOBS = 302,
    PLAN_WORKSPACE = 402,
    PLAN_DEVICE = 407,
    GRAPH_ENGINE_COUNT = 802,
    ENGINE_KNOBS = 1302,
    ENGINE_LAYOUTS = 1304,
    ENGINE_DEVICE = 1307,
    DEVICE_JSON = 2702,
};

static struct {
    int (*create)(int kind, void **descriptor);
    int (*destroy)(void *descriptor);
    int (*set)(void *descriptor, int name, int type, int64_t count, const void *values);
    int (*get)(void *descriptor, int name, int type, int64_t room, int64_t *count, void *values);
    int (*finalize)(void *descriptor);
    void *device; /* NULL if the real library cannot be used */
} real;

static void describe_gpu(char *json, size_t size) {
    const wo_sim_settings *sim = wo_sim();
    snprintf(json, size,
             "{\"deviceVer\":%d,\"multiProcessorCount\":%d,\"maxCtasPerSM\":%d,"
             "\"maxThreadsPerSM\":%d,\"maxSharedMemoryPerBlockOptin\":%d,"
             "\"reservedSharedMemoryPerBlock\":%d,\"totalGlobalMem\":%zu,\"l2CacheSize\":%d,"
             "\"smClockRateKHz\":%d,\"memClockRateKHz\":%d,\"driverVer\":%d,\"deviceName\":\"%s\","
             "\"warpSize\":32,\"maxSharedMemoryPerBlock\":49152,\"maxRegistersPerSM\":65536,"
             "\"regsPerBlock\":65536,\"maxThreadsPerBlock\":1024,\"maxBlockSize\":[1024,1024,64],"
             "\"maxGridSize\":[2147483647,65535,65535],\"supportCoopLaunch\":1,"
             "\"pciDeviceId\":0,\"isTccDriver\":0,\"cudaDeviceId\":0}",
             sim->capability * 10, sim->sm_count, sim->blocks_per_sm, sim->threads_per_sm,
             sim->shared_per_block, wo_sim_read_attribute(WO_SIM_RESERVED_SHARED_PER_BLOCK, 0),
             sim->memory, sim->l2_cache, wo_sim_read_attribute(WO_SIM_CLOCK_RATE, 0),
             wo_sim_read_attribute(WO_SIM_MEMORY_CLOCK_RATE, 0), sim->cuda_version, sim->name);
}

static void load_real(void) {
    void *library = dlopen("libcudnn.so.9", RTLD_LAZY | RTLD_NOLOAD);
    size_t (*version)(void) = library ? (size_t (*)(void))dlsym(library, "cudnnGetVersion") : NULL;
    if (!version || version() < FIRST_DEVICELESS_VERSION) return;
    real.create = (__typeof__(real.create))dlsym(library, "cudnnBackendCreateDescriptor");
    real.destroy = (__typeof__(real.destroy))dlsym(library, "cudnnBackendDestroyDescriptor");
    real.set = (__typeof__(real.set))dlsym(library, "cudnnBackendSetAttribute");
    real.get = (__typeof__(real.get))dlsym(library, "cudnnBackendGetAttribute");
    real.finalize = (__typeof__(real.finalize))dlsym(library, "cudnnBackendFinalize");

    char json[1024];
    describe_gpu(json, sizeof json);
    void *device;
    if (real.create(DEVICE, &device) == WO_SIM_OK &&
        real.set(device, DEVICE_JSON, TYPE_CHAR, (int64_t)strlen(json) + 1, json) == WO_SIM_OK &&
        real.finalize(device) == WO_SIM_OK)
        real.device = device;
}

static bool has_real(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_real);
    return real.device;
}

WO_API int cudnnBackendCreateDescriptor(int kind, void **descriptor) {
    if (!has_real()) {
        *descriptor = wo_sim_handle();
        return WO_SIM_OK;
    }
    int status = real.create(kind, descriptor);
    int name = kind == HEURISTIC ? HEURISTIC_DEVICE
               : kind == ENGINE  ? ENGINE_DEVICE
               : kind == PLAN    ? PLAN_DEVICE
                                 : 0;
    if (!status && name) status = real.set(*descriptor, name, TYPE_DESCRIPTOR, 1, &real.device);
    return status;
}

WO_API int cudnnBackendDestroyDescriptor(void *descriptor) {
    return has_real() ? real.destroy(descriptor) : WO_SIM_OK;
}

WO_API int cudnnBackendSetAttribute(void *descriptor, int name, int type, int64_t count,
                                    const void *values) {
    if (!has_real() || type == TYPE_HANDLE) return WO_SIM_OK;
    return real.set(descriptor, name, type, count, values);
}

WO_API int cudnnBackendFinalize(void *descriptor) {
    return has_real() ? real.finalize(descriptor) : WO_SIM_OK;
}

/* Returns how many values the attribute has. A nested descriptor is the caller's own, unchanged. */
static int64_t make_up(int name, int type, void *value) {
    if (name == PLAN_WORKSPACE)
        wo_sim_guessed("cuDNN's workspaces (not counted: that takes cuDNN 9.8 or later)");
    if (type == TYPE_INT64 && value) *(int64_t *)value = name == GRAPH_ENGINE_COUNT;
    if (type == TYPE_INT32 && value) *(int32_t *)value = 0;
    if (type == TYPE_DESCRIPTOR)
        return name != ENGINE_KNOBS && name != ENGINE_LAYOUTS && name != CONFIGURATION_KNOBS;
    return type == TYPE_INT64 || type == TYPE_INT32;
}

WO_API int cudnnBackendGetAttribute(void *descriptor, int name, int type, int64_t room,
                                    int64_t *count, void *values) {
    if (has_real()) return real.get(descriptor, name, type, room, count, values);
    int64_t found = make_up(name, type, room > 0 ? values : NULL);
    if (count) *count = found;
    return WO_SIM_OK;
}
