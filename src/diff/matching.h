/* Finds a run's lines again in another run, though they have moved or been edited. */
#ifndef WO_DIFF_MATCHING_H
#define WO_DIFF_MATCHING_H

#include "diff/shares.h"

/* Sets `match` in both. Each side's lines are distinct, and in the order of file and number. */
void wo_match_lines(wo_shares *before, wo_shares *after);

#endif
