/* The largest input that each model has been called with, and the largest before that. A model is
 * any module that is called from outside all others. Needs the GIL. */
#ifndef WO_PROBE_POSTMORTEM_INPUTS_H
#define WO_PROBE_POSTMORTEM_INPUTS_H

#include "probe/tracking/state.h"

typedef struct {
    uint32_t module; /* as a block has it; 0 if there is none */
    wo_shape shape;
    wo_shape earlier; /* unknown unless `shape` stands out from enough calls before it */
    long tick;
    long first_forward; /* the process's count at the model's first call */
} wo_input;

/* The frame of the outermost module's call, or NULL. */
const wo_call *wo_model_call(const wo_stack *stack);
/* Takes note of the largest tensor among the arguments of the model that is running, if one is. */
wo_input wo_measure_input(void);
/* Of the inputs since that tick that were their models' largest yet, the first that stands out, or
 * else the first; or none. */
wo_input wo_record_input_since(long tick);
void wo_inputs_clear(void);

#endif
