/* What is simulated, from the WHYOOM_SIM_* variables. They are read at first use, so that loading
 * the library does nothing. */
#ifndef WO_SIM_SETTINGS_H
#define WO_SIM_SETTINGS_H

#include <limits.h>

#include "simulator/api.h"

enum { WO_SIM_MAX_GPUS = 16 };

typedef struct {
    char folder[PATH_MAX - 128]; /* shared by the simulation's processes */
    char name[96];
    int count;        /* GPUs in this machine, all alike */
    int capability;   /* 86 for 8.6 */
    int cuda_version; /* 12080 for 12.8: the one that PyTorch was built for */
    int sm_count, threads_per_sm, blocks_per_sm, shared_per_block, shared_per_sm, l2_cache;
    size_t memory;  /* of one GPU */
    size_t context; /* what a process takes of it by using it at all */
    bool one_rank;  /* the other ranks of the job do not exist */
} wo_sim_settings;

const wo_sim_settings *wo_sim(void);

#endif
