/* The places in which PyTorch's C++ keeps things for the whole program. Only for a forked child:
 * these change the program's state, or take its locks. */
#ifndef WO_PROBE_COMPAT_TORCH_STORES_H
#define WO_PROBE_COMPAT_TORCH_STORES_H

#include <stdbool.h>
#include <stddef.h>

/* Forgets the casts that autocast has made on this thread. */
void wo_empty_autocast_cache(void);
/* Forgets every function and method that TorchScript has traced or compiled. Needs the GIL. */
void wo_empty_compilation_unit(void);
/* How many collectives have been started and not waited for; 0 before PyTorch 2.6. */
size_t wo_unwaited_collectives(void);

bool wo_is_torchscript_file(const char *file);

#endif
