/* The types of what a statement reads. They say which patches for it are valid. */
#ifndef WO_PROBE_BLAME_OPERANDS_H
#define WO_PROBE_BLAME_OPERANDS_H

#include "probe/compat/cpython/frames.h"

/* Records them for a site, whose frame `call` must be alive. One that differs from time to time
 * becomes unknown. Needs the GIL, and may leave torch functions off. */
void wo_record_operands(uint32_t site, const wo_call *call);

#endif
