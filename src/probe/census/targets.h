/* Works out what the watch should look at for a holder. */
#ifndef WO_TARGETS_H
#define WO_TARGETS_H

#include "probe/census/holders.h"

/* `row` is the holder's place in the recording. */
void wo_add_targets(wo_survey *survey, const wo_holder *holder, size_t row);

#endif
