/* Whose a source file is. python/whyoom/libraries.py makes the lists. Once started, nothing here
 * needs the GIL. */
#ifndef WO_PROBE_TRACKING_OWNERS_H
#define WO_PROBE_TRACKING_OWNERS_H

#include <Python.h>
#include <stdbool.h>

/* Lists of str. */
typedef struct {
    PyObject *package_marks; /* what stands before an installed package in a path */
    PyObject *library_paths; /* how the paths of other libraries begin */
    PyObject *own_paths;     /* the same for code that is the user's, though it is installed */
} wo_owners;

/* Needs the GIL, and is called once. */
void wo_owners_start(const wo_owners *owners);

bool wo_is_user_file(const char *path);
/* The part of the path from its installed package on, or NULL if it is in none. */
const char *wo_within_packages(const char *path);
/* In an installed package that is neither the user's nor PyTorch. */
bool wo_is_third_party_file(const char *path);
/* NULL after the last. */
const char *wo_own_path(size_t index);

#endif
