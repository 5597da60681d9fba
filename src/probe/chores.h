/* The work that hooks put off until a safe point. Needs the GIL and wo_guarded(). */
#ifndef WO_CHORES_H
#define WO_CHORES_H

#include "probe/trace/state.h"

/* Does what `due` names, but for patching libraries. Returns whether the file should be written. */
bool wo_do_chores(wo_thread *thread, unsigned due);
void wo_chores_clear(void);

#endif
