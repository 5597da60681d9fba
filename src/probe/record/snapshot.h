/* Copies the probe's present state into the archive: devices, peaks, loops, and the sites and
 * source lines that any row cites. Needs the GIL and wo_guarded(). */
#ifndef WO_SNAPSHOT_H
#define WO_SNAPSHOT_H

void wo_snapshot(void);

#endif
