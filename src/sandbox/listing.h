/* What a directory holds in the overlay. */
#ifndef WO_LISTING_H
#define WO_LISTING_H

#include "base/buffer.h"
#include "sandbox/overlay.h"

/* As getdents64(): adds at most `room` bytes of records from `position` on, and advances that.
 * The user's names keep the kernel's order and positions. Returns 0 or -errno. */
int wo_list(const wo_node *directory, off_t *position, size_t room, wo_buffer *records);

bool wo_is_empty(const wo_node *directory);

#endif
