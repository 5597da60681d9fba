/* The process's file in the run's folder. Each write replaces it whole, by a rename, so that
 * whatever kills the process or fills the disk, the last one still opens. Needs the GIL and
 * wo_guarded(). */
#ifndef WO_PROBE_OUTPUT_FILE_H
#define WO_PROBE_OUTPUT_FILE_H

#include <stdbool.h>

/* Starts a new recording, to be written to that folder. A `helper` is a process that
 * multiprocessing started: it writes a file only if it has something to say. */
void wo_file_begin(const char *folder, bool helper);
/* Keeps the last folder. For a forked child. */
void wo_file_begin_again(void);
/* Remembers if this is a DataLoader's worker. PyTorch 2.14 forgets that before the last write. */
void wo_file_note_worker(void);
/* False, with errno set, if the file could not be written. */
bool wo_file_write(void);
/* Whether enough time has passed that another write costs the program next to nothing. */
bool wo_file_is_stale(void);
const char *wo_file_folder(void);

#endif
