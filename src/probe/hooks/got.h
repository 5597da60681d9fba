/* Redirects calls between shared libraries by rewriting their global offset tables. A call that a
 * library binds to itself, or makes through a pointer saved earlier, is not seen. Nor is one
 * that goes to another function than the hook would call. */
#ifndef WO_PROBE_HOOKS_GOT_H
#define WO_PROBE_HOOKS_GOT_H

#include <stdbool.h>
#include <stddef.h>

#include "probe/hooks/hook.h"

/* Patches each library that has not been yet. Needs the GIL and wo_guarded(), and no lock of ours:
 * it takes the loader's. */
void wo_patch_libraries(const wo_hook_set *sets, size_t count);
/* Gives each slot that still has our hook its own function back. Needs the same. */
void wo_unpatch_libraries(const wo_hook_set *sets, size_t count);
/* A function of a library that is already loaded, or of those it depends on; else NULL. */
wo_function wo_find_function(const char *library, const char *symbol);

#endif
