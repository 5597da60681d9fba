/* Whether PyTorch could use a GPU, and how much of it. Everything needs the GIL, and
 * leaves no error set and the current device as it was. */
#ifndef WO_PROBE_COMPAT_TORCH_GPU_BOUNDS_H
#define WO_PROBE_COMPAT_TORCH_GPU_BOUNDS_H

#include <Python.h>
#include <stdbool.h>

/* Whether this PyTorch has a driver for its kind of GPU, and they are not all hidden. It does not
 * start the driver, after which a forked child could not use it. */
bool wo_gpu_is_in_sight(void);

/* The per-process memory fraction of a GPU that is in use; 1 if PyTorch is too old to say. */
double wo_gpu_fraction(int index);

#endif
