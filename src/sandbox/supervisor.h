/* Traces one job at a time, with all that it starts, and keeps its system calls in the overlay.
 * The job is no child of the supervisor's, so its number, status and signals are its own. */
#ifndef WO_SUPERVISOR_H
#define WO_SUPERVISOR_H

#include <stdbool.h>
#include <sys/types.h>

/* Writes a byte to stdout when ready. A byte on stdin ends the job and is answered with the overlay
 * and then the uncopied files, each list ended by a further NUL. Returns, with the job dead, at the
 * end of stdin or at a signal to stop. */
void wo_supervise(void);

/* Has the supervisor trace this process as its job. False, with errno set, if it cannot. */
bool wo_join_supervisor(pid_t supervisor);

#endif
