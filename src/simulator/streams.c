/* Streams, events and graph capture, for the runtime and the driver. All work is done at once. */
#include <stdatomic.h>
#include <stdlib.h>

#include "simulator/api.h"
#include "simulator/devices.h"
#include "simulator/errors.h"

/* A capture is also the graph that it makes. Streams and events may point at it for ever. */
typedef struct {
    unsigned long long id;
    atomic_bool active;
} capture;

typedef struct {
    int priority;
    unsigned flags;
    capture *_Atomic capture;
} stream;

typedef struct {
    capture *_Atomic capture;
} event;

/* 0, 1 and 2 name the default streams. */
static bool is_default(const stream *handle) { return (uintptr_t)handle <= 2; }

static stream *resolve(stream *handle) {
    static stream default_stream;
    return is_default(handle) ? &default_stream : handle;
}

static capture *if_active(capture *found) { return found && found->active ? found : NULL; }

static capture *capture_of(stream *handle) { return if_active(resolve(handle)->capture); }

static int create(void **handle, size_t size) {
    int status = wo_sim_use(wo_sim_device());
    *handle = status ? NULL : calloc(1, size);
    return wo_sim_result(*handle || status ? status : WO_SIM_OUT_OF_MEMORY);
}

WO_API int cudaDeviceGetStreamPriorityRange(int *least, int *greatest) {
    if (least) *least = 0;
    if (greatest) *greatest = -5;
    return WO_SIM_OK;
}
WO_SIM_ALIAS(cuCtxGetStreamPriorityRange, cudaDeviceGetStreamPriorityRange);

WO_API int cudaStreamCreateWithPriority(void **handle, unsigned flags, int priority) {
    int status = create(handle, sizeof(stream));
    if (*handle) *(stream *)*handle = (stream){.priority = priority, .flags = flags};
    return status;
}
WO_SIM_ALIAS(cuStreamCreateWithPriority, cudaStreamCreateWithPriority);

WO_API int cudaStreamCreateWithFlags(void **handle, unsigned flags) {
    return cudaStreamCreateWithPriority(handle, flags, 0);
}
WO_SIM_ALIAS(cuStreamCreate, cudaStreamCreateWithFlags);

WO_API int cudaStreamCreate(void **handle) { return cudaStreamCreateWithPriority(handle, 0, 0); }

WO_API int cudaStreamDestroy(stream *handle) {
    if (!is_default(handle)) free(handle);
    return WO_SIM_OK;
}
WO_SIM_ALIAS(cuStreamDestroy_v2, cudaStreamDestroy);

WO_API int cudaStreamGetPriority(stream *handle, int *priority) {
    *priority = resolve(handle)->priority;
    return WO_SIM_OK;
}
WO_SIM_ALIAS(cuStreamGetPriority, cudaStreamGetPriority);

WO_API int cudaStreamGetFlags(stream *handle, unsigned *flags) {
    *flags = resolve(handle)->flags;
    return WO_SIM_OK;
}
WO_SIM_ALIAS(cuStreamGetFlags, cudaStreamGetFlags);

WO_API int cudaLaunchHostFunc(stream *handle WO_UNUSED, void (*function)(void *), void *argument) {
    function(argument);
    return WO_SIM_OK;
}
WO_SIM_ALIAS(cuLaunchHostFunc, cudaLaunchHostFunc);

WO_API int cudaStreamAddCallback(stream *handle, void (*callback)(stream *, int, void *),
                                 void *argument) {
    callback(handle, WO_SIM_OK, argument);
    return WO_SIM_OK;
}

WO_API int cudaEventCreate(void **handle) { return create(handle, sizeof(event)); }
WO_SIM_ALIAS(cudaEventCreateWithFlags, cudaEventCreate);
WO_SIM_ALIAS(cuEventCreate, cudaEventCreate);

WO_API int cudaEventDestroy(event *handle) {
    free(handle);
    return WO_SIM_OK;
}
WO_SIM_ALIAS(cuEventDestroy_v2, cudaEventDestroy);

WO_API int cudaEventRecord(event *handle, stream *on) {
    handle->capture = capture_of(on);
    return WO_SIM_OK;
}
WO_SIM_ALIAS(cudaEventRecordWithFlags, cudaEventRecord);
WO_SIM_ALIAS(cuEventRecord, cudaEventRecord);

/* A stream that waits for a captured event joins the capture, and so uses the graph's pool. */
WO_API int cudaStreamWaitEvent(stream *handle, event *awaited) {
    capture *joined = if_active(awaited->capture);
    if (joined && !is_default(handle)) handle->capture = joined;
    return WO_SIM_OK;
}
WO_SIM_ALIAS(cuStreamWaitEvent, cudaStreamWaitEvent);

/* Everything takes as long, so whoever picks the fastest of several ways picks the first. */
WO_API int cudaEventElapsedTime(float *milliseconds) {
    *milliseconds = 1;
    return WO_SIM_OK;
}
WO_SIM_ALIAS(cudaEventElapsedTime_v2, cudaEventElapsedTime);
WO_SIM_ALIAS(cuEventElapsedTime_v2, cudaEventElapsedTime);

WO_API int cudaStreamBeginCapture(stream *handle) {
    static atomic_ullong last_id;
    if (capture_of(handle)) return wo_sim_result(WO_SIM_ILLEGAL_STATE);
    capture *begun = malloc(sizeof *begun);
    if (!begun) return wo_sim_result(WO_SIM_OUT_OF_MEMORY);
    *begun = (capture){.id = ++last_id, .active = true};
    resolve(handle)->capture = begun;
    return WO_SIM_OK; // NOLINT(clang-analyzer-unix.Malloc): stored through an atomic
}

WO_API int cudaStreamEndCapture(stream *handle, capture **graph) {
    *graph = capture_of(handle);
    if (!*graph) return wo_sim_result(WO_SIM_ILLEGAL_STATE);
    (*graph)->active = false;
    return WO_SIM_OK;
}

/* This is the first call of PyTorch's allocator, and so where a full GPU shows. */
WO_API int cudaStreamIsCapturing(stream *handle, int *capturing) {
    *capturing = capture_of(handle) != NULL;
    return wo_sim_result(wo_sim_use(wo_sim_device()));
}
WO_SIM_ALIAS(cuStreamIsCapturing, cudaStreamIsCapturing);

WO_API int cudaStreamGetCaptureInfo_v3(stream *handle, int *capturing, unsigned long long *id,
                                       capture **graph, void **dependencies, void **edges,
                                       size_t *dependency_count) {
    capture *found = capture_of(handle);
    *capturing = found != NULL;
    if (id) *id = found ? found->id : 0;
    if (graph) *graph = found;
    if (dependencies) *dependencies = NULL;
    if (edges) *edges = NULL;
    if (dependency_count) *dependency_count = 0;
    return WO_SIM_OK;
}
/* CUDA 13 took the plain name back for this form. */
WO_SIM_ALIAS(cudaStreamGetCaptureInfo, cudaStreamGetCaptureInfo_v3);

WO_API int cudaStreamGetCaptureInfo_v2(stream *handle, int *capturing, unsigned long long *id,
                                       capture **graph, void **dependencies,
                                       size_t *dependency_count) {
    return cudaStreamGetCaptureInfo_v3(handle, capturing, id, graph, dependencies, NULL,
                                       dependency_count);
}

WO_API int cudaThreadExchangeStreamCaptureMode(int *mode) {
    static _Thread_local int current;
    int previous = current;
    current = *mode;
    *mode = previous;
    return WO_SIM_OK;
}
WO_SIM_ALIAS(cuThreadExchangeStreamCaptureMode, cudaThreadExchangeStreamCaptureMode);

/* PyTorch warns of a graph with no nodes. */
WO_API int cudaGraphGetNodes(capture *graph WO_UNUSED, void **nodes, size_t *count) {
    if (nodes && *count) *nodes = wo_sim_handle();
    if (!nodes || *count) *count = 1;
    return WO_SIM_OK;
}

WO_SIM_CREATES(cudaGraphInstantiate)
WO_SIM_CREATES(cudaGraphInstantiateWithFlags)
WO_SIM_CREATES(cudaUserObjectCreate)
