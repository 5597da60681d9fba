/* Finds parameters that get gradients but are in no optimizer. Needs the GIL and wo_guarded(). */
#ifndef WO_PROBE_POSTMORTEM_UNTRAINED_H
#define WO_PROBE_POSTMORTEM_UNTRAINED_H

#include "probe/compat/cpython/names.h"

#include "base/vec.h"

typedef WO_VEC(PyObject *) wo_objects;

typedef struct {
    bool has_optimizer;
    unsigned device;         /* of most of them */
    long bytes;              /* of those on that device, and so of their gradients */
    long trained_bytes;      /* of all that optimizers have */
    char name[WO_NAME_SIZE]; /* of the module that has the most of them */
} wo_untrained;

/* `optimized` are all the tensors that optimizers have. Needs torch functions off. */
void wo_find_untrained(const wo_objects *modules, const wo_objects *optimized);
/* What the latest search found. */
const wo_untrained *wo_untrained_parameters(void);
void wo_untrained_clear(void);

#endif
