/* The installed packages that the recording's stacks run through, with their names and versions.
 * Those are read now: by the time of the report a package may have been upgraded. */
#ifndef WO_PROBE_OUTPUT_LIBRARY_LINES_H
#define WO_PROBE_OUTPUT_LIBRARY_LINES_H

/* Adds those that are new, and the libraries' lines that a finding may quote. Needs the GIL. */
void wo_cite_libraries(void);

#endif
