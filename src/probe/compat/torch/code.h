/* Recognises PyTorch's Python code by the names of its files and functions. No GIL is needed. */
#ifndef WO_PROBE_COMPAT_TORCH_CODE_H
#define WO_PROBE_COMPAT_TORCH_CODE_H

#include <stdbool.h>

bool wo_is_torch_file(const char *file);
/* For a path that starts at its installed package. */
bool wo_is_torch_package(const char *inner);
/* One that torch.compile() wrote. */
bool wo_is_compiled_file(const char *file);
bool wo_is_optimizer_file(const char *file);
/* Any part of torch.utils.data. */
bool wo_is_data_file(const char *file);
/* The part of a DataLoader that fetches a batch. */
bool wo_is_fetch_file(const char *file);

/* The function through which every call of an nn.Module goes. Its first variable is the module. */
bool wo_is_module_call(const char *file, const char *function);
/* Where backward() and grad() get ready. */
bool wo_is_autograd_entry(const char *file);
/* For a name in any code: whether it may run or follow a backward pass, and whether it is an
 * operation that makes a small result of a large tensor. */
bool wo_is_about_gradients(const char *name);
bool wo_is_reduction(const char *name);
/* It makes a parameter while unpickling. */
bool wo_rebuilds_parameter(const char *function);
/* The index of the variable that has the rank, if this is where a process of
 * torch.multiprocessing.spawn() starts; else -1. */
int wo_rank_variable(const char *file, const char *function);

#endif
