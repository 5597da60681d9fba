/* Measures what each picked holder has, and where and when that was made. */
#ifndef WO_CONTENTS_H
#define WO_CONTENTS_H

#include "probe/census/holders.h"

void wo_measure_contents(wo_survey *survey);

#endif
