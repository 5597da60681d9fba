/* The packages that are installed where the program's Python looks, by their folders' names. */
#ifndef WO_PROBE_OUTPUT_PACKAGES_H
#define WO_PROBE_OUTPUT_PACKAGES_H

/* Brings the recording's `packages` up to date. Needs the GIL, and runs no Python code. */
void wo_list_packages(void);
/* Takes apart NAME-VERSION.dist-info, or NAME-VERSION-pyX.Y.egg-info, in `name`, which has room for
 * WO_NAME_SIZE bytes. Returns the version, or NULL if the folder is of neither kind. */
const char *wo_read_package_name(const char *entry, char *name);

#endif
