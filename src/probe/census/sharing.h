/* Finds who else leads to a holder's bytes, and how many of them dropping the holder would free. */
#ifndef WO_SHARING_H
#define WO_SHARING_H

#include "probe/census/holders.h"

void wo_measure_sharing(wo_survey *survey);

#endif
