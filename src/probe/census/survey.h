/* The census's child, from the heap to the answer. */
#ifndef WO_SURVEY_H
#define WO_SURVEY_H

#include "probe/census/request.h"

/* Adds the census and its holders to answer->recording, and fills the rest of the answer. */
void wo_survey_heap(const wo_request *request, wo_answer *answer);

#endif
