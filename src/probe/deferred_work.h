/* The work that hooks put off until a safe point. Needs the GIL and wo_guarded(). */
#ifndef WO_PROBE_DEFERRED_WORK_H
#define WO_PROBE_DEFERRED_WORK_H

#include "probe/tracking/state.h"

/* Does what `due` names, but for patching libraries. Returns whether the file should be written. */
bool wo_do_deferred_work(wo_thread *thread, unsigned due);
void wo_deferred_work_clear(void);

#endif
