/* The process's recording, as it stands in memory. The GIL guards it. Censuses, errors, source
 * lines and the timeline stay in it; the other tables are made afresh for each write. */
#ifndef WO_ARCHIVE_H
#define WO_ARCHIVE_H

#include "recording/recording.h"

extern wo_recording wo_archive;

/* The one row of `processes`. */
wo_process_row *wo_archive_process(void);
/* Empties the archive and starts its clock. */
void wo_archive_begin(void);
long wo_elapsed_us(void);
/* Drops the censuses that later ones have made needless. This renumbers the rows of holders. */
void wo_archive_prune(void);
/* Adds the present to the timeline, and returns how many microseconds the next should wait. */
long wo_archive_moment(void);

#endif
