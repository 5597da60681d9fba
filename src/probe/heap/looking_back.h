/* A baseline for a loop that is too short to wait for a second heap snapshot. */
#ifndef WO_PROBE_HEAP_LOOKING_BACK_H
#define WO_PROBE_HEAP_LOOKING_BACK_H

#include "probe/heap/request.h"

/* Each path's tally of what was already there at the tick, and still is. An object is
 * taken to be as old as the oldest storage that hangs from it. */
wo_tallies wo_look_back(const wo_heap *heap, const wo_spanning_tree *tree, const wo_paths *paths,
                        long tick);

#endif
