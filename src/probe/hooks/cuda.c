#include "probe/tracking/events.h"

#include "probe/hooks/cuda.h"

#include "probe/compat/torch/abi.h"
#include "probe/compat/torch/accelerators.h"
#include "probe/hooks/got.h"

enum { CUDA_SUCCESS, CUDA_OUT_OF_MEMORY = 2 };

#define REAL(name) ((__typeof__(&hook_##name))real_##name)

static wo_function real_malloc, real_free, real_malloc_async, real_free_async;
static wo_function real_host_alloc, real_free_host, real_host_register, real_host_unregister;
static wo_function real_begin_capture, real_end_capture, real_new_stream, real_new_stream_by_flag;
static int8_t (*current_gpu)(void);
static wo_counter pinned_seen;

/* PyTorch too reads the variable once, at its first allocation, so a program may set it itself. */
static bool is_uncached(void) {
    static atomic_int answer = -1;
    if (answer < 0) answer = wo_caching_is_switched_off();
    return answer;
}

static int allocated(int status, void *const *block, size_t size) {
    if (status != CUDA_SUCCESS && status != CUDA_OUT_OF_MEMORY) return status;
    unsigned device = (unsigned)current_gpu() + 1;
    if (device >= WO_DEVICES) return status;
    wo_here.worked = true;
    if (status == CUDA_SUCCESS) {
        wo_on_tensor(*block, size, device, 0);
        return status;
    }
    long live = WO_LOAD(wo_probe.ledger.devices[device].live);
    wo_on_out_of_memory((wo_oom_row){.device = device,
                                     .requested = (int64_t)WO_MIN(size, (size_t)1 << 61),
                                     .allocated = live,
                                     .reserved = live});
    return status;
}

/* With the cache on, these two deal in whole segments, and each tensor is reported besides. */
static int hook_malloc(void **block, size_t size) {
    int status = REAL(malloc)(block, size);
    return is_uncached() ? allocated(status, block, size) : status;
}

static int hook_free(void *block) {
    wo_on_tensor_freed(block);
    return REAL(free)(block);
}

static int hook_malloc_async(void **block, size_t size, void *stream) {
    return allocated(REAL(malloc_async)(block, size, stream), block, size);
}

static int hook_free_async(void *block, void *stream) {
    wo_on_tensor_freed(block);
    return REAL(free_async)(block, stream);
}

static int pinned(int status, const void *block, size_t size) {
    if (status != CUDA_SUCCESS) return status;
    WO_ADD(pinned_seen, (long)size);
    wo_on_pinned(block, size);
    return status;
}

static int hook_host_alloc(void **block, size_t size, unsigned flags) {
    int status = REAL(host_alloc)(block, size, flags);
    return pinned(status, *block, size);
}

static int hook_host_register(void *block, size_t size, unsigned flags) {
    return pinned(REAL(host_register)(block, size, flags), block, size);
}

static int hook_free_host(void *block) {
    wo_on_sample_freed(block, true);
    return REAL(free_host)(block);
}

static int hook_host_unregister(void *block) {
    wo_on_sample_freed(block, true);
    return REAL(host_unregister)(block);
}

static int hook_begin_capture(void *stream, int mode) {
    wo_on_pool_made(&wo_probe.cuda_graphs);
    int status = REAL(begin_capture)(stream, mode);
    if (status == CUDA_SUCCESS) wo_capturing_stream = stream;
    return status;
}

static int hook_end_capture(void *stream, void *graph) {
    int status = REAL(end_capture)(stream, graph);
    atomic_compare_exchange_strong(&wo_capturing_stream, &stream, NULL);
    return status;
}

static wo_cuda_stream hook_new_stream(int priority, int8_t device) {
    wo_on_pool_made(&wo_probe.streams);
    return REAL(new_stream)(priority, device);
}

static wo_cuda_stream hook_new_stream_by_flag(bool is_urgent, int8_t device) {
    wo_on_pool_made(&wo_probe.streams);
    return REAL(new_stream_by_flag)(is_urgent, device);
}

wo_hook_set wo_cuda_hooks(void) {
#define HOOK(symbol, name, library)                                   \
    {                                                                 \
        symbol, (wo_function)hook_##name, &real_##name, library, NULL \
    }
    static const wo_hook hooks[] = {
        HOOK("cudaMalloc", malloc, WO_LIBC10_CUDA),
        HOOK("cudaFree", free, WO_LIBC10_CUDA),
        HOOK("cudaMallocAsync", malloc_async, WO_LIBC10_CUDA),
        HOOK("cudaFreeAsync", free_async, WO_LIBC10_CUDA),
        HOOK("cudaHostAlloc", host_alloc, WO_LIBTORCH_CUDA),
        HOOK("cudaFreeHost", free_host, WO_LIBTORCH_CUDA),
        HOOK("cudaHostRegister", host_register, WO_LIBTORCH_CUDA),
        HOOK("cudaHostUnregister", host_unregister, WO_LIBTORCH_CUDA),
        HOOK("cudaStreamBeginCapture", begin_capture, WO_LIBTORCH_CUDA),
        HOOK("cudaStreamEndCapture", end_capture, WO_LIBTORCH_CUDA),
        HOOK(WO_SYMBOL_NEW_STREAM, new_stream, WO_LIBTORCH_PYTHON),
        HOOK(WO_SYMBOL_NEW_STREAM_BY_FLAG, new_stream_by_flag, WO_LIBTORCH_PYTHON),
    };
    current_gpu = (int8_t (*)(void))wo_find_function(WO_LIBC10_CUDA, WO_SYMBOL_CURRENT_GPU);
    return (wo_hook_set){hooks, current_gpu ? WO_COUNT(hooks) : 0};
}

bool wo_follows_allocator(const char *name) {
    if (strcmp(name, WO_ASYNC_ALLOCATOR) == 0) return real_malloc_async && real_free_async;
    return strcmp(name, WO_NO_ALLOCATOR) == 0 && real_malloc && real_free && is_uncached();
}

long wo_pinned_bytes_seen(void) { return WO_LOAD(pinned_seen); }
