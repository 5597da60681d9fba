/* How much of each GPU each process of the simulation takes, in a file that they all map. GPUs are
 * numbered as in the machine, whatever CUDA_VISIBLE_DEVICES says. */
#ifndef WO_SIM_USAGE_H
#define WO_SIM_USAGE_H

#include "simulator/api.h"

enum { WO_SIM_MAX_PROCESSES = 256 };

typedef struct {
    int pid;
    size_t bytes;
} wo_sim_user;

/* False, and nothing is taken, if the GPU has less than that left. */
bool wo_sim_charge(int gpu, size_t bytes);
void wo_sim_refund(int gpu, size_t bytes);

size_t wo_sim_free_bytes(int gpu);
/* Lists the living processes that use the GPU, and returns their number. */
size_t wo_sim_users(int gpu, wo_sim_user users[static WO_SIM_MAX_PROCESSES]);

/* True in a child, made by fork() or clone(), of a process that has used a GPU. CUDA does not work
 * there, and the simulator's locks may be held by threads that the child does not have. */
bool wo_sim_is_forked(void);

#endif
