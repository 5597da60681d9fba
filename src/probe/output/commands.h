/* Says what another process on a GPU is running. */
#ifndef WO_PROBE_OUTPUT_COMMANDS_H
#define WO_PROBE_OUTPUT_COMMANDS_H

#include <stddef.h>

/* The program and its script or module, as in "python train.py"; NULL if the process cannot be
 * seen. The other arguments are left out: they may be somebody's secrets. `pid` is the driver's. */
const char *wo_gpu_process_command(long pid, char *out, size_t size);

#endif
