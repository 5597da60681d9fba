#include "probe/heap/pages.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/buffer.h"

enum { EXCLUSIVE_BIT = 56, CHUNK = 512, MOST_PAGES = 1 << 25 };

static void read_mapping(wo_pages *pages, int pagemap, uintptr_t first, uintptr_t end) {
    if (pages->is_private.len + (end - first) > MOST_PAGES) return;
    WO_PUSH(pages->mappings, (wo_mapping){first, end, pages->is_private.len});
    for (uintptr_t page = first; page < end; page += CHUNK) {
        uint64_t entries[CHUNK] = {0};
        size_t count = WO_MIN(CHUNK, end - page);
        bool known = pread(pagemap, entries, count * 8, (off_t)(page * 8)) > 0;
        for (size_t i = 0; i < count; i++)
            WO_PUSH(pages->is_private, known && (entries[i] >> EXCLUSIVE_BIT & 1));
    }
}

void wo_pages_read(wo_pages *pages) {
    wo_buffer maps = {0};
    pages->page_size = (size_t)sysconf(_SC_PAGESIZE);
    int pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    if (pagemap < 0) return;
    wo_buffer_load(&maps, "/proc/self/maps", SIZE_MAX);
    char *rest = maps.at;
    for (char *line = strsep(&rest, "\n"); line && *line; line = strsep(&rest, "\n")) {
        uintptr_t start = strtoul(line, &line, 16), end = strtoul(line + 1, &line, 16);
        if (strncmp(line, " rw-p", 5) == 0 && !strchr(line, '/'))
            read_mapping(pages, pagemap, start / pages->page_size, end / pages->page_size);
    }
    close(pagemap);
    wo_buffer_free(&maps);
}

static int locate(const void *key, const void *item) {
    uintptr_t page = *(const uintptr_t *)key;
    const wo_mapping *mapping = item;
    return page < mapping->first ? -1 : page >= mapping->end;
}

bool wo_page_is_private(const wo_pages *pages, const void *address) {
    if (!pages->mappings.len) return false;
    uintptr_t page = (uintptr_t)address / pages->page_size;
    const wo_mapping *mapping =
        bsearch(&page, pages->mappings.at, pages->mappings.len, sizeof *mapping, locate);
    return mapping && pages->is_private.at[mapping->offset + page - mapping->first];
}

void wo_pages_free(wo_pages *pages) {
    WO_FREE(pages->mappings);
    WO_FREE(pages->is_private);
}
