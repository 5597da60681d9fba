/* A code object's instructions, and where they jump. Needs the GIL and wo_guarded(). Offsets are in
 * code units. */
#ifndef WO_PROBE_COMPAT_CPYTHON_INSTRUCTIONS_H
#define WO_PROBE_COMPAT_CPYTHON_INSTRUCTIONS_H

#include "probe/compat/cpython/frames.h"

typedef struct {
    int opcode, argument, offset, next;
} wo_instruction;

typedef WO_VEC(wo_instruction) wo_instructions;

/* As compiled: without specialisation, instrumentation or caches. */
wo_instructions wo_decode(PyCodeObject *code);
/* Where the instruction jumps back to, or -1. */
int wo_backward_target(const wo_instruction *jump);

#endif
