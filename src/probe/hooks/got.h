/* Redirects calls between shared libraries by rewriting their global offset tables. A call that a
 * library binds to itself, or makes through a pointer saved earlier, is not seen. Nor is one
 * that goes to another function than the hook would call. */
#ifndef WO_PROBE_HOOKS_GOT_H
#define WO_PROBE_HOOKS_GOT_H

#include <stdbool.h>
#include <stddef.h>

typedef void (*wo_function)(void);

typedef struct {
    const char *symbol; /* ending in '*' for a prefix */
    wo_function hook;
    wo_function *real;  /* gets the first slot's function; NULL if the hook calls it by name */
    const char *only;   /* if not NULL, the start of the one library's file name */
    const char *except; /* likewise, of one to leave alone */
} wo_hook;

/* Stands for the program or library that holds the interpreter, whatever its name. */
#define WO_INTERPRETER "<python>"

typedef struct {
    const wo_hook *hooks;
    size_t count;
} wo_hook_set;

/* Patches each library that has not been yet. Needs the GIL and wo_guarded(), and no lock of ours:
 * it takes the loader's. */
void wo_patch_libraries(const wo_hook_set *sets, size_t count);
/* A function of a library that is already loaded, or of those it depends on; else NULL. */
wo_function wo_find_function(const char *library, const char *symbol);

#endif
