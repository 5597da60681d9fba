/* Finds the out-of-memory messages in a text of any length, in constant memory. The result does not
 * depend on how the text is cut into pieces. It allocates nothing and keeps no argument. */
#ifndef WO_ALLOCATOR_SEARCH_H
#define WO_ALLOCATOR_SEARCH_H

#include "allocator/message.h"
#include "allocator/wordings.h"

enum { WO_OOM_WINDOW = 32768, WO_OOM_SIFTED = 3, WO_OOM_MOST_PROCESSES = 64 };

typedef struct {
    uint64_t count;
    /* If there is any: the last of those that say most, where an error says more than a warning.
     * An earlier error may have been caught, but the last is what ended the program. */
    wo_oom_message message;
} wo_oom_found;

/* A message whose end has not been seen yet. */
typedef struct {
    wo_oom_message message;
    bool begun, certain;
    uint64_t end; /* the offset of its last phrase's end */
    int64_t processes[WO_OOM_MOST_PROCESSES];
    size_t process_count;
} wo_oom_draft;

/* Private to search.c. */
typedef struct {
    uint64_t sieve[WO_OOM_SIFTED][256]; /* the wordings that may have this byte at this place */
    uint64_t second[256]; /* the same for the second byte, allowing for a break after the first */
    bool interrupts[256];
    uint8_t window[WO_OOM_WINDOW];
    size_t len;
    uint64_t offset, line; /* of the window's start */
    wo_oom_draft draft;
    wo_oom_found found;
} wo_oom_search;

void wo_oom_begin(wo_oom_search *search);
void wo_oom_feed(wo_oom_search *search, const void *bytes, size_t size);
wo_oom_found wo_oom_finish(wo_oom_search *search);

/* The same, for a text that is all in memory. */
wo_oom_found wo_oom_find(const void *bytes, size_t size);

#endif
