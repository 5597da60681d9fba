/* What PyTorch itself says of its accelerators. Nothing here starts one or makes a context.
 * Everything needs the GIL, and leaves no error set. */
#ifndef WO_PROBE_COMPAT_TORCH_ACCELERATORS_H
#define WO_PROBE_COMPAT_TORCH_ACCELERATORS_H

#include <Python.h>
#include <stdatomic.h>
#include <stdbool.h>

#define WO_ASYNC_ALLOCATOR "cudaMallocAsync"
#define WO_NO_ALLOCATOR "uncached"

/* The stream on which a CUDA graph is being captured, or NULL. A hook sets it. */
extern _Atomic(void *) wo_capturing_stream;

/* Bytes, each -1 if PyTorch cannot say. */
typedef struct {
    long allocated, peak, reserved;
} wo_gpu_counters;

/* Whether this PyTorch has a driver for its kind of GPU, and they are not all hidden. */
bool wo_gpu_is_in_sight(void);
/* How many GPUs CUDA has; 0 until the program has started it, and in a child forked since. */
int wo_gpu_count(void);
/* Whether the program has a context on that GPU. */
bool wo_gpu_is_in_use(int index);
/* The per-process memory fraction of a GPU that is in use; 1 if PyTorch is too old to say. */
double wo_gpu_fraction(int index);
/* What serves the GPUs in place of the caching allocator, as a setting would name it; or NULL. */
const char *wo_other_gpu_allocator(void);
/* Whether the environment has the one setting by which every release leaves out its cache. This
 * needs no GIL. */
bool wo_caching_is_switched_off(void);
bool wo_records_memory_history(void);
/* Those of the caching allocator, or of cudaMallocAsync's pool. */
wo_gpu_counters wo_read_gpu_counters(int index);
/* The most pinned host memory that PyTorch has held, or -1 before PyTorch 2.7. */
long wo_pinned_peak(void);
/* The other kinds of accelerator that the program has started, ending in NULL. */
const char *const *wo_started_accelerators(void);
/* The kind of device that a plain tensor lies on, such as "xpu"; "" for one that whyoom follows,
 * or that has no memory. Torch functions must be off. */
const char *wo_foreign_device(PyObject *tensor, char *out, size_t size);

#endif
