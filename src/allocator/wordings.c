#include "allocator/wordings.h"

#include "base/alloc.h"

#define OPENING(text, who, how, figure)                                         \
    {                                                                           \
        .pattern = (text), .role = WO_WORDING_OPENING, .backend = WO_OOM_##who, \
        .form = WO_OOM_##how, .figures = {WO_OOM_##figure}                      \
    }
#define TELLING(text, ...)                                                      \
    {                                                                           \
        .pattern = (text), .role = WO_WORDING_TELLING, .figures = {__VA_ARGS__} \
    }
#define DETAIL(text, ...)                                                      \
    {                                                                          \
        .pattern = (text), .role = WO_WORDING_DETAIL, .figures = {__VA_ARGS__} \
    }

/* Each value has words before it, so that half of a number is never taken for the whole. */
const wo_wording wo_wordings[] = {
    OPENING("cuda out of memory", CUDA, ALLOCATOR, NO_FIGURE),
    OPENING("hip out of memory", HIP, ALLOCATOR, NO_FIGURE),
    OPENING("xpu out of memory", XPU, ALLOCATOR, NO_FIGURE),
    OPENING("mps backend out of memory", MPS, ALLOCATOR, NO_FIGURE),
    OPENING("defaultcpuallocator:", CPU, ALLOCATOR, NO_FIGURE),
    OPENING("allocation on device # would exceed", CUDA, ASYNC, DEVICE),
    OPENING("outofmemoryerror: allocation on device", CUDA, ASYNC, NO_FIGURE),
    OPENING("cuda error: out of memory", CUDA, DRIVER, NO_FIGURE),
    OPENING("cuda driver error: out of memory", CUDA, DRIVER, NO_FIGURE),
    OPENING("cuda runtime error (2) : out of memory", CUDA, DRIVER, NO_FIGURE),
    OPENING("cublas_status_alloc_failed", CUDA, DRIVER, NO_FIGURE),
    OPENING("cudnn_status_alloc_failed", CUDA, DRIVER, NO_FIGURE),
    OPENING("hip error: out of memory", HIP, DRIVER, NO_FIGURE),
    OPENING("failed with oom on device # while", ANY_BACKEND, WARNING, DEVICE),

    {.pattern = "tried to allocate more than 1eb", .role = WO_WORDING_ABSURD},
    {.pattern = "try setting max_split_size_mb", .role = WO_WORDING_OLD_ADVICE},
    TELLING("tried to allocate $", WO_OOM_REQUESTED),

    /* 1.0 to 2.0 */
    TELLING("gpu #; $ total capacity", WO_OOM_DEVICE, WO_OOM_CAPACITY),
    TELLING("capacity; $ already allocated", WO_OOM_ALLOCATED),
    DETAIL("allocated; $ free", WO_OOM_FREE),
    DETAIL("free; $ cached", WO_OOM_UNALLOCATED),
    DETAIL("free; $ allowed", WO_OOM_ALLOWED),
    TELLING("free; $ reserved", WO_OOM_RESERVED),
    TELLING("allowed; $ reserved", WO_OOM_RESERVED),

    /* 2.1 on */
    DETAIL("gpu # has a", WO_OOM_DEVICE),
    DETAIL("total capaci?ty of $", WO_OOM_CAPACITY),
    DETAIL("which $ is free", WO_OOM_FREE),
    DETAIL("this process has $ memory in use", WO_OOM_THIS_PROCESS),
    DETAIL("process # has $ memory in use", WO_OOM_NO_FIGURE, WO_OOM_A_PROCESS),
    DETAIL("free. $ allowed", WO_OOM_ALLOWED),
    DETAIL("use. $ allowed", WO_OOM_ALLOWED),
    TELLING("memory $ is allocated by", WO_OOM_ALLOCATED),
    DETAIL("with $ allocated in private pools", WO_OOM_PRIVATE_POOLS),
    TELLING("and $ is reserved by", WO_OOM_UNALLOCATED),

    /* cudaMallocAsync */
    DETAIL("currently allocated : $", WO_OOM_ALLOCATED),
    DETAIL("requested : $", WO_OOM_REQUESTED),
    DETAIL("device limit : $", WO_OOM_CAPACITY),
    TELLING("free (according to cuda): $", WO_OOM_FREE),
    DETAIL("memory fraction) : $", WO_OOM_ALLOWED),

    /* MPS */
    DETAIL("mps allocated: $", WO_OOM_ALLOCATED),
    DETAIL("other allocations: $", WO_OOM_METAL),
    DETAIL("max allowed: $", WO_OOM_CAPACITY),

    /* Warnings */
    DETAIL("trying to allocate $", WO_OOM_REQUESTED),
    DETAIL("trying to map $", WO_OOM_REQUESTED),
    DETAIL("free: #, total: #)", WO_OOM_FREE, WO_OOM_CAPACITY),
};

const size_t wo_wording_count = WO_COUNT(wo_wordings);

_Static_assert(WO_COUNT(wo_wordings) <= WO_MOST_WORDINGS, "the search keeps one bit for each");
