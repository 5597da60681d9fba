/* A holder is the one name that bytes are counted under. Its keepers are all the variables that
 * lead to them, and each has to let go before they are freed. */
#ifndef WO_KEEPERS_H
#define WO_KEEPERS_H

#include "probe/census/holders.h"

/* Replaces the recording's keepers with those of the question's subject, or else of each holder. */
void wo_record_keepers(wo_survey *survey);

#endif
