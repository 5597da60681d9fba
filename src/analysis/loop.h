/* What the probe and the engine both ask of a loop. */
#ifndef WO_ANALYSIS_LOOP_H
#define WO_ANALYSIS_LOOP_H

#include "analysis/thresholds.h"
#include "recording/schema.h"

static inline bool wo_runs_model(const wo_loop_row *loop) {
    return loop->working_iterations > 0 &&
           WO_MODEL_LOOP_DIVISOR * loop->working_iterations >= loop->iterations;
}

#endif
