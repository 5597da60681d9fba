/* What the probe and the engine both ask of a tensor's shape. */
#ifndef WO_ANALYSIS_SHAPE_H
#define WO_ANALYSIS_SHAPE_H

#include "recording/schema.h"

/* Such as "float32"; NULL for a dtype that is not listed. */
const char *wo_shape_dtype(const wo_shape *shape);
/* Both are 0 for an unknown shape, and the bytes also for a dtype that is not listed. */
double wo_shape_elements(const wo_shape *shape);
double wo_shape_bytes(const wo_shape *shape);

#endif
