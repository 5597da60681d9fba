/* Makes, removes and moves names in the overlay, with the kernel's checks. Nothing is copied.
 * Each function returns 0 or -errno. */
#ifndef WO_NAMES_H
#define WO_NAMES_H

#include "sandbox/overlay.h"

/* Points an absent place at where the run's own system call may make it. */
int wo_make_room(wo_place *place);
int wo_remove(const wo_place *place, bool directory);
int wo_rename(wo_place *from, wo_place *to, unsigned flags);
int wo_link(const wo_place *from, wo_place *to);

#endif
