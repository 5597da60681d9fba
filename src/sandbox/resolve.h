/* Follows a path through the overlay as the kernel would through a real tree. */
#ifndef WO_RESOLVE_H
#define WO_RESOLVE_H

#include "sandbox/overlay.h"

enum {
    WO_FOLLOW = 1, /* a symbolic link at the end */
    WO_NAME = 2,   /* never follow one, even before a final slash: the name itself is to change */
    WO_REOPEN = 4, /* a descriptor that is already open for writing, as /dev/stdout, is shared */
};

/* `words` are relative to the thread's descriptor `folder`, or AT_FDCWD; if empty they mean that
 * descriptor. Returns 0, also if only the last name is absent, or -errno. */
int wo_resolve(pid_t thread, int folder, const char *words, int how, wo_place *place);

/* Whether this is one of the links in /proc that lead to an open file. */
bool wo_is_descriptor_link(const wo_place *place);

#endif
