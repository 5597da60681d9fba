/* Loading kernels and asking about them, for the runtime and the driver. None is ever run. */
#include "base/alloc.h"
#include "simulator/api.h"
#include "simulator/settings.h"

enum { MAX_THREADS = 1024, REGISTERS = 32, DYNAMIC_SHARED = 48 << 10 };

/* These are called by the code that nvcc generates. */
WO_API void *__cudaRegisterFatBinary(void) { return wo_sim_handle(); }

WO_API char __cudaInitModule(void) { return 1; }

typedef struct {
    unsigned x, y, z;
} dimensions;

WO_API int __cudaPopCallConfiguration(dimensions *grid, dimensions *block, size_t *shared,
                                      void **stream) {
    *grid = *block = (dimensions){1, 1, 1};
    *shared = 0;
    *stream = NULL;
    return WO_SIM_OK;
}

WO_SIM_CREATES(__cudaGetKernel)
WO_SIM_CREATES(cudaGetKernel)
WO_SIM_CREATES(cudaGetFuncBySymbol)
WO_SIM_CREATES(cudaLibraryLoadData)
WO_SIM_CREATES(cudaLibraryGetKernel)
WO_SIM_CREATES(cuLibraryLoadData)
WO_SIM_CREATES(cuLibraryGetKernel)
WO_SIM_CREATES(cuLibraryGetModule)
WO_SIM_CREATES(cuKernelGetFunction)
WO_SIM_CREATES(cuModuleLoad)
WO_SIM_CREATES(cuModuleLoadData)
WO_SIM_CREATES(cuModuleLoadDataEx)
WO_SIM_CREATES(cuModuleLoadFatBinary)
WO_SIM_CREATES(cuModuleGetFunction)

WO_API int cuModuleGetLoadingMode(int *mode) {
    enum { LAZY = 2 };
    *mode = LAZY;
    return WO_SIM_OK;
}

WO_API int cuLinkCreate_v2(unsigned count WO_UNUSED, void *options WO_UNUSED,
                           void *values WO_UNUSED, void **state) {
    *state = wo_sim_handle();
    return WO_SIM_OK;
}

WO_API int cuLinkComplete(void *state WO_UNUSED, void **image, size_t *size) {
    *image = wo_sim_handle();
    if (size) *size = sizeof(uint64_t);
    return WO_SIM_OK;
}

/* The part of cudaFuncAttributes that every version has. */
typedef struct {
    size_t shared, constant, local;
    int max_threads, registers, ptx_version, binary_version, cache_mode, dynamic_shared, carveout;
} function_attributes;

/* CUB tunes its kernels, and so sizes their scratch memory, by the PTX version. */
WO_API int cudaFuncGetAttributes(function_attributes *attributes) {
    *attributes = (function_attributes){.max_threads = MAX_THREADS,
                                        .registers = REGISTERS,
                                        .ptx_version = wo_sim()->capability,
                                        .binary_version = wo_sim()->capability,
                                        .dynamic_shared = DYNAMIC_SHARED};
    return WO_SIM_OK;
}

WO_API int cuFuncGetAttribute(int *value, unsigned attribute) {
    enum { OF_THREADS = 0, OF_REGISTERS = 4, OF_PTX, OF_BINARY, OF_DYNAMIC_SHARED = 8 };
    const int values[] = {[OF_THREADS] = MAX_THREADS,
                          [OF_REGISTERS] = REGISTERS,
                          [OF_PTX] = wo_sim()->capability,
                          [OF_BINARY] = wo_sim()->capability,
                          [OF_DYNAMIC_SHARED] = DYNAMIC_SHARED};
    *value = attribute < WO_COUNT(values) ? values[attribute] : 0;
    return WO_SIM_OK;
}
WO_SIM_ALIAS(cuKernelGetAttribute, cuFuncGetAttribute);

WO_API int cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, void *kernel WO_UNUSED,
                                                         int threads, size_t shared) {
    const wo_sim_settings *sim = wo_sim();
    int most = WO_MIN(sim->blocks_per_sm, sim->threads_per_sm / WO_MAX(threads, 1));
    if (shared) most = WO_MIN(most, (int)((size_t)sim->shared_per_sm / shared));
    *blocks = WO_MAX(most, 1);
    return WO_SIM_OK;
}
WO_SIM_ALIAS(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags,
             cudaOccupancyMaxActiveBlocksPerMultiprocessor);
WO_SIM_ALIAS(cuOccupancyMaxActiveBlocksPerMultiprocessor,
             cudaOccupancyMaxActiveBlocksPerMultiprocessor);

WO_API int cudaOccupancyMaxActiveClusters(int *clusters) {
    *clusters = WO_MAX(wo_sim()->sm_count / 2, 1);
    return WO_SIM_OK;
}
WO_SIM_ALIAS(cuOccupancyMaxActiveClusters, cudaOccupancyMaxActiveClusters);

/* The profiler gets no records of kernels. */
WO_SIM_CREATES(cuptiSubscribe)
