/* Finds which storages are parameters, gradients and optimizer state, and what each module is
 * called. It looks only at modules, optimizers and leaf tensors, never at a graph, so it is safe
 * in the program's own process. Needs the GIL and wo_guarded(). */
#ifndef WO_PROBE_OUTPUT_ROLES_H
#define WO_PROBE_OUTPUT_ROLES_H

#include <stdint.h>

void wo_find_roles(void);
/* Such as "Net.encoder.0", for a block's `module`; NULL if unknown. */
const char *wo_module_name(uint32_t module);

#endif
