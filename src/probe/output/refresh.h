/* Copies the probe's present state into the recording: devices, peaks, loops, and the sites and
 * source lines that any row cites. Needs the GIL and wo_guarded(). */
#ifndef WO_PROBE_OUTPUT_REFRESH_H
#define WO_PROBE_OUTPUT_REFRESH_H

void wo_refresh_output(void);

#endif
