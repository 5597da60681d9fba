/* Which pages this process shares with no other. In a forked worker those are the ones that it
 * has copied. They must be read before the heap snapshot forks, which shares them all again. */
#ifndef WO_PROBE_HEAP_PAGES_H
#define WO_PROBE_HEAP_PAGES_H

#include "base/vec.h"

typedef struct {
    uintptr_t first, end; /* page numbers */
    size_t offset;        /* of its first flag */
} wo_mapping;

/* A zeroed one has no pages. */
typedef struct {
    WO_VEC(wo_mapping) mappings;
    WO_VEC(bool) is_private;
    size_t page_size;
} wo_pages;

void wo_pages_read(wo_pages *pages);
bool wo_page_is_private(const wo_pages *pages, const void *address);
void wo_pages_free(wo_pages *pages);

#endif
