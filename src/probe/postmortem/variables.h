/* The variables of the frames that are running, seen from the program's own process. Needs the GIL.
 * References are borrowed. */
#ifndef WO_PROBE_POSTMORTEM_VARIABLES_H
#define WO_PROBE_POSTMORTEM_VARIABLES_H

#include "probe/tracking/codes.h"

/* This thread's stack. If none of the user's code is on that, as on autograd's threads, the stack
 * of the oldest thread that has some. */
void wo_read_program_stack(wo_stack *stack);

static inline const wo_code *wo_code_of(const wo_call *call) {
    return wo_code_at(wo_code_id(call->code));
}

typedef void wo_variable_visitor(PyObject *name, PyObject *value, void *argument);

/* The locals of a function, or the globals of a module's own code. A cell is visited as it is. */
void wo_each_variable(const wo_call *call, wo_variable_visitor *visit, void *argument);

#endif
