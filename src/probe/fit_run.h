/* A trial run for `whyoom fit`: decides when enough steps have been traced, and tells the
 * launcher, which ends the job. The launcher asks for one in the environment:
 *
 *   WHYOOM_FIT_BYTES  the GPU's capacity
 *   WHYOOM_FIT_STEPS  how many steps to trace; 0 to decide here
 *
 * and hears back through an empty file in the run's folder: PID.stepping from a process's first
 * step, which becomes PID.traced. Everything needs the GIL and wo_guarded(). */
#ifndef WO_PROBE_FIT_RUN_H
#define WO_PROBE_FIT_RUN_H

#include <stdbool.h>

/* Does nothing unless a trial run was asked for. multiprocessing started a `helper`. */
void wo_fit_run_begin(const char *folder, bool helper);
/* For a forked child. */
void wo_fit_run_begin_again(void);
/* After a step. Returns whether the file should be written now; if the trial run is over and no
 * other process depends on this one, it does not return. */
bool wo_fit_run_review(void);

#endif
