#include "simulator/api.h"

void *wo_sim_handle(void) {
    static uint64_t nothing[64];
    return nothing;
}
