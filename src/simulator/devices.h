/* A "device" is a GPU as the process numbers it, after CUDA_VISIBLE_DEVICES. */
#ifndef WO_SIM_DEVICES_H
#define WO_SIM_DEVICES_H

#include "simulator/api.h"

int wo_sim_device_count(void);
/* The GPU's number in the machine, or -1 if there is no such device. */
int wo_sim_gpu_of(int device);

/* The calling thread's device. */
int wo_sim_device(void);
int wo_sim_set_device(int device);

/* Makes the process's context on the device, if it has none yet. That takes memory, and may fail.
 */
int wo_sim_use(int device);
bool wo_sim_is_used(int device);

/* The names by which the libraries know a GPU. */
void wo_sim_uuid(int gpu, unsigned char uuid[static 16]);
void wo_sim_uuid_text(int gpu, char *text, size_t size);
static inline int wo_sim_pci_bus(int gpu) { return gpu + 1; }

#endif
