/* PyTorch's libraries, the C++ symbols that the probe hooks or calls, and their types. */
#ifndef WO_PROBE_COMPAT_TORCH_ABI_H
#define WO_PROBE_COMPAT_TORCH_ABI_H

#include <stdint.h>

#define WO_LIBC10 "libc10.so"
#define WO_LIBC10_CUDA "libc10_cuda.so"
#define WO_LIBC10_HIP "libc10_hip.so"
#define WO_LIBTORCH_CPU "libtorch_cpu.so"
#define WO_LIBTORCH_CUDA "libtorch_cuda.so"
#define WO_LIBTORCH_PYTHON "libtorch_python.so"

#define WO_SYMBOL_ALLOC_CPU "_ZN3c109alloc_cpuEm"
#define WO_SYMBOL_FREE_CPU "_ZN3c108free_cpuEPv"
#define WO_SYMBOL_REPORT_MEMORY "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
#define WO_SYMBOL_REPORT_OOM "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"
#define WO_SYMBOL_EXECUTE                                                                      \
    "_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_" \
    "EEbbbS7_"
#define WO_SYMBOL_EMPTY_START                                                                  \
    "_ZN2at6detail13empty_genericEN3c108ArrayRefIlEEPNS1_9AllocatorENS1_14DispatchKeySetENS1_" \
    "10ScalarTypeE"
#define WO_SYMBOL_EMPTY WO_SYMBOL_EMPTY_START "St8optionalINS1_12MemoryFormatEE"
#define WO_SYMBOL_EMPTY_UP_TO_2_1 WO_SYMBOL_EMPTY_START "NS1_8optionalINS1_12MemoryFormatEEE"
#define WO_SYMBOL_EMPTY_STRIDED                                                      \
    "_ZN2at6detail21empty_strided_genericEN3c108ArrayRefIlEES3_PNS1_9AllocatorENS1_" \
    "14DispatchKeySetENS1_10ScalarTypeE"
#define WO_SYMBOL_WARN "_ZN3c104warnERKNS_7WarningE"
#define WO_SYMBOL_UNWIND "_ZN5torch6unwind6unwindEv"
#define WO_SYMBOL_SYMBOLIZE_MODE "_ZN5torch18get_symbolize_modeEv"
#define WO_SYMBOL_GRADIENT "_ZNK3c1010TensorImpl4gradEv"
#define WO_SYMBOL_VERSION_COUNTER "_ZN5torch8autograd4impl15version_counterERKN2at6TensorE"
#define WO_SYMBOL_EMPTY_TENSOR "_ZN3c1019UndefinedTensorImpl10_singletonE"
#define WO_SYMBOL_PEEK_SEQUENCE "_ZN2at15sequence_number4peekEv"
#define WO_SYMBOL_CLEAR_AUTOCAST_CACHE "_ZN2at8autocast11clear_cacheEv"
#define WO_SYMBOL_COUNT_COLLECTIVES "_ZN4c10d22get_work_registry_sizeEv"
#define WO_SYMBOL_CURRENT_GPU "_ZN3c104cuda14current_deviceEv"
#define WO_SYMBOL_NEW_STREAM "_ZN3c104cuda17getStreamFromPoolEia"
#define WO_SYMBOL_NEW_STREAM_BY_FLAG "_ZN3c104cuda17getStreamFromPoolEba"
#define WO_SYMBOL_MAKE_BUCKETS "_ZN4c10d7Reducer18initialize_bucketsESt6vectorIS1_ImSaImEESaIS3_EE"
#define WO_SYMBOL_UNCAUGHT_EXCEPTIONS "_ZSt19uncaught_exceptionsv"

/* A std::vector, which is returned through memory and may be moved bytewise. */
typedef struct {
    void *begin, *end, *capacity;
} wo_cpp_vector;

/* A c10::cuda::CUDAStream, which is returned in two registers. */
typedef struct {
    uint64_t device, id;
} wo_cuda_stream;

/* Of torch::unwind::Mode, the one that neither logs a message nor starts addr2line. */
enum { WO_SYMBOLIZE_WITH_DLADDR = 2 };
/* What PyTorch keeps in C++ for each, measured on typical models. */
enum { WO_AUTOGRAD_NODE_BYTES = 700, WO_TENSOR_OBJECT_BYTES = 250 };
/* The size of a block on a GPU is a multiple of this. */
enum { WO_GPU_ROUNDING = 512 };

/* A c10::Device is its type in the low byte and a signed index in the high one. Returns 0 for the
 * CPU, n + 1 for GPU n if that is below `limit`, and -1 for anything else. */
static inline int wo_device_number(uint16_t device, int limit) {
    enum { CPU = 0, CUDA = 1, HIP = 6 };
    int type = device & 0xff, index = device >> 8;
    if (type == CPU) return 0;
    if (type != CUDA && type != HIP) return -1;
    return index == 0xff ? 1 : index + 1 < limit ? index + 1 : -1;
}

#endif
