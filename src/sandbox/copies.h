/* Gives the run its own copy of a file of the user's that it is about to change. */
#ifndef WO_COPIES_H
#define WO_COPIES_H

#include "sandbox/overlay.h"

typedef enum {
    WO_KEEP_NOTHING,   /* the file is being truncated */
    WO_KEEP_TO_WRITE,  /* a small file is copied whatever the limit */
    WO_KEEP_TO_RELABEL /* only its mode, owner, times or attributes change */
} wo_keeping;

/* How many bytes may be copied in all. Copies that share their blocks cost nothing. */
void wo_limit_copies(off_t bytes);

/* For a regular file or a directory, whose contents are never copied. The place becomes the copy's.
 * Returns 0 or -errno; -EFBIG if the limit does not allow it. */
int wo_copy_up(wo_place *place, wo_keeping keeping);

/* Notes that the run asked to write a file that was too large to copy. */
void wo_note_uncopied(const wo_place *place);
bool wo_is_uncopied(const struct stat *status);
/* Writes their paths, each ended by NUL. */
void wo_print_uncopied(FILE *out);

#endif
