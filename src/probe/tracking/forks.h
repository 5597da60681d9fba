/* A fork waits for no table, since other libraries' fork handlers may wait for a thread that is in
 * a hook. The child mends what it caught in the middle of an update. */
#ifndef WO_PROBE_TRACKING_FORKS_H
#define WO_PROBE_TRACKING_FORKS_H

#include "probe/tracking/codes.h"
#include "probe/tracking/state.h"

/* In the child, while the probe is off. */
static inline void wo_repair_tables(void) {
    /* An entry of those tables is published only once it is whole. */
    wo_release(&wo_tables_lock);
    wo_ledger_repair(&wo_probe.ledger);
    wo_samples_repair(&wo_probe.samples);
    wo_locks_adopt();
}

#endif
