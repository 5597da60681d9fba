/* The process's recording, as it stands in memory. The GIL guards it. Heap snapshots, errors,
 * source lines and the timeline stay in it; the other tables are made afresh for each write. */
#ifndef WO_PROBE_OUTPUT_RECORDING_STATE_H
#define WO_PROBE_OUTPUT_RECORDING_STATE_H

#include "recording/recording.h"

extern wo_recording wo_output;

/* The one row of `processes`. */
wo_process_row *wo_output_process(void);
/* Empties the recording and starts its clock. */
void wo_output_begin(void);
long wo_elapsed_us(void);
/* Drops the heap snapshots that later ones have made needless. This renumbers the holders. */
void wo_output_prune(void);
/* Adds the present to the timeline, and returns how many microseconds the next should wait. */
long wo_output_timeline_point(void);

#endif
