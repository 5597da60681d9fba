/* Which lines and modules account for the difference between two peaks. Needs wo_guarded(). */
#ifndef WO_DIFF_CHANGES_H
#define WO_DIFF_CHANGES_H

#include "base/buffer.h"
#include "diff/shares.h"

/* A JSON object of "lines" and "modules", the largest change first. It reorders the shares. */
void wo_write_changes(wo_buffer *out, wo_shares *before, wo_shares *after);

#endif
