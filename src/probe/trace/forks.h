/* Holds every table still across a fork, so that the child gets whole ones. Both sides thaw. */
#ifndef WO_FORKS_H
#define WO_FORKS_H

#include "probe/trace/codes.h"
#include "probe/trace/state.h"

static inline void wo_freeze_tables(void) {
    wo_acquire(&wo_tables_lock);
    wo_ledger_freeze(&wo_probe.ledger);
    wo_samples_freeze(&wo_probe.samples);
}

static inline void wo_thaw_tables(void) {
    wo_samples_thaw(&wo_probe.samples);
    wo_ledger_thaw(&wo_probe.ledger);
    wo_release(&wo_tables_lock);
}

#endif
