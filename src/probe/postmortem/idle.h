/* Finds tensors that are alive only because of variables that the program never reads again. Needs
 * the GIL and wo_guarded(). */
#ifndef WO_PROBE_POSTMORTEM_IDLE_H
#define WO_PROBE_POSTMORTEM_IDLE_H

#include "probe/tracking/state.h"

#include "probe/compat/cpython/names.h"

/* Variables that have to go together to free something. */
typedef struct {
    char names[WO_NAME_SIZE];
    uint32_t code;
    int line; /* the last that used one of them */
    unsigned device;
    long bytes;
    long since; /* the tick from which all blocks with its mark were idle */
} wo_idle;

typedef WO_VEC(wo_idle) wo_idle_list;

/* Appends those that hold a fair share of their device's memory now. */
void wo_find_idle(wo_idle_list *found);
/* Marks their blocks, so that a later peak shows how much of it they were. */
void wo_mark_idle(void);
/* For a block's `idle`, which is not 0. */
const wo_idle *wo_idle_at(unsigned mark);
/* For an empty ledger. */
void wo_idle_clear(void);

#endif
