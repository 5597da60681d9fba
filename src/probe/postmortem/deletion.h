/* Works out which blocks deleting some variables would free, by counting references down on paper.
 * It touches no graph and changes nothing, and so misses what only a graph or a cycle holds. Needs
 * the GIL, wo_guarded(), and torch functions off. */
#ifndef WO_PROBE_POSTMORTEM_DELETION_H
#define WO_PROBE_POSTMORTEM_DELETION_H

#include "probe/tracking/state.h"

enum { WO_MOST_DELETED = 64 };

typedef struct {
    wo_block block;
    uint64_t variables; /* a bit for each that leads to it */
} wo_freed_block;

typedef WO_VEC(wo_freed_block) wo_freed_blocks;

/* `values` are those of the variables. It leaves holds to be released. */
void wo_try_deleting(PyObject *const *values, size_t count, wo_freed_blocks *freed);

#endif
