/* Measures what each picked holder has, and where and when that was made. */
#ifndef WO_PROBE_HEAP_CONTENTS_H
#define WO_PROBE_HEAP_CONTENTS_H

#include "probe/heap/holders.h"

void wo_measure_contents(wo_heap_walk *walk);

#endif
