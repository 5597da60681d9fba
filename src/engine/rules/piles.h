/* Work that waits: in a queue, or as threads and tasks that have not ended. */
#ifndef WO_ENGINE_RULES_PILES_H
#define WO_ENGINE_RULES_PILES_H

#include "engine/finding.h"

/* Whether it is a queue, or is seen to be used as one. */
bool wo_is_backlog(const wo_finding *finding);
/* Whether the holder is a queue, and the loop's tensors went on climbing through its second half.
 */
bool wo_backlog_lasts(const wo_recorded *process, const wo_loop_row *loop,
                      const wo_holder_row *holder);
/* Whether it is a backlog that something was there to empty. */
bool wo_outruns_a_consumer(const wo_finding *finding);
/* Whether the loop's iterations were the starts of a fixed number of workers. */
bool wo_starts_workers(const wo_loop_row *loop);
/* For a holder of threads or tasks: blames the line that starts them or else the one that they wait
 * at, and gives the rates for the loop that starts them. */
void wo_blame_waiters(wo_finding *finding);
/* Adds to threads that pile up the memory that native libraries keep for each of them. */
void wo_charge_threads(wo_findings *findings);

#endif
