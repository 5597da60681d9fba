/* The packages that are installed where the program's Python looks, by their folders' names. */
#ifndef WO_PROBE_OUTPUT_PACKAGES_H
#define WO_PROBE_OUTPUT_PACKAGES_H

/* Brings the recording's `packages` up to date. Needs the GIL, and runs no Python code. */
void wo_list_packages(void);

#endif
