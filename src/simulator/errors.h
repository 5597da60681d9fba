/* The runtime's last error, which each thread has its own of. */
#ifndef WO_SIM_ERRORS_H
#define WO_SIM_ERRORS_H

/* Returns `status`, which becomes the last error unless it is success. */
int wo_sim_result(int status);

#endif
