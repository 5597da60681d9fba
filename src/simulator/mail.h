/* Short messages between the processes of a job, as files in the simulation's folder. */
#ifndef WO_SIM_MAIL_H
#define WO_SIM_MAIL_H

#include "simulator/api.h"

typedef struct {
    uint64_t group, number; /* messages from one rank to another are numbered from 0 */
    int from, to;
} wo_sim_letter;

/* Never waits. */
void wo_sim_post(wo_sim_letter letter, const void *bytes, size_t size);
/* Waits for the message. False if it does not come within two minutes, or is of another size. */
bool wo_sim_collect(wo_sim_letter letter, void *bytes, size_t size);

#endif
