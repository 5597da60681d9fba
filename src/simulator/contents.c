#include "simulator/contents.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"
#include "simulator/known.h"

static const size_t LARGEST_ARENA = (size_t)1 << 44, SMALLEST_ARENA = (size_t)1 << 30;

static uintptr_t arena;
static atomic_size_t arena_size;

static void map_arena(void) {
    for (size_t size = LARGEST_ARENA; size >= SMALLEST_ARENA; size /= 2) {
        char *start =
            mmap(NULL, 3 * size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (start == MAP_FAILED) continue;
        if (mprotect(start + size, 2 * size, PROT_READ | PROT_WRITE) == 0) {
            madvise(start, 3 * size, MADV_NOHUGEPAGE);
            madvise(start, 3 * size, MADV_DONTDUMP);
            arena = (uintptr_t)start;
            arena_size = size;
            return;
        }
        munmap(start, 3 * size);
    }
}

wo_sim_arena wo_sim_open_arena(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, map_arena);
    return (wo_sim_arena){arena, arena_size};
}

bool wo_sim_is_device_address(const void *address) {
    size_t size = arena_size;
    return size && (uintptr_t)address - arena < size;
}

void *whyoom_sim_contents(const void *address) {
    return (char *)address + (wo_sim_is_device_address(address) ? arena_size : 0);
}

static char *marks_of(const void *address) { return (char *)address + 2 * arena_size; }

void *whyoom_sim_knowledge(const void *address) {
    return wo_sim_is_device_address(address) ? marks_of(address) : NULL;
}

/* Reading a page that was never written takes no RAM, so what is zero already is not written. */
static void clear(char *bytes, size_t size) {
    static const char zeros[4096];
    for (size_t done = 0; done < size; done += sizeof zeros) {
        size_t part = WO_MIN(sizeof zeros, size - done);
        if (memcmp(bytes + done, zeros, part) != 0) memset(bytes + done, 0, part);
    }
}

static void release(char *bytes, size_t size) {
    size_t page = (size_t)getpagesize();
    if (size >= 4 * page) {
        size_t head = -(uintptr_t)bytes & (page - 1), pages = (size - head) & ~(page - 1);
        clear(bytes, head);
        madvise(bytes + head, pages, MADV_DONTNEED);
        bytes += head + pages;
        size -= head + pages;
    }
    clear(bytes, size);
}

void whyoom_sim_forget(void *address, size_t size) {
    if (!wo_sim_is_device_address(address)) return;
    release(whyoom_sim_contents(address), size);
    release(marks_of(address), size);
}

void wo_sim_doubt(void *address, size_t size) {
    if (size > WO_SIM_COPY_LIMIT)
        whyoom_sim_forget(address, size);
    else if (wo_sim_is_device_address(address))
        wo_sim_doubt_marks(marks_of(address), size);
}

static void write_zeros(void *to, size_t size) {
    if (wo_sim_is_device_address(to))
        whyoom_sim_forget(to, size);
    else
        clear(to, size);
}

/* `whole` is the size of the copy that these bytes are a part of. */
static void copy_part(void *to, const void *from, size_t size, size_t whole) {
    if (!size || to == from) return;
    void *target = whyoom_sim_contents(to);
    const void *source = whyoom_sim_contents(from);
    if (whole > WO_SIM_COPY_LIMIT && (target != to || source != from)) {
        write_zeros(to, size);
        return;
    }
    if (memcmp(target, source, size) != 0) memmove(target, source, size);
    if (target != to) wo_sim_copy_marks(marks_of(to), whyoom_sim_knowledge(from), size);
}

void wo_sim_copy(void *to, const void *from, size_t size) { copy_part(to, from, size, size); }

void wo_sim_copy_rows(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width,
                      size_t height) {
    for (size_t row = 0; row < height; row++)
        copy_part((char *)to + row * to_pitch, (const char *)from + row * from_pitch, width,
                  width * height);
}

void wo_sim_fill(void *to, const void *item, size_t item_size, size_t count) {
    char *target = whyoom_sim_contents(to);
    size_t size = item_size * count;
    if (memcmp(item, &(uint64_t){0}, item_size) == 0 || (target != to && size > WO_SIM_COPY_LIMIT))
        write_zeros(to, size);
    else if (item_size == 1)
        memset(target, *(const unsigned char *)item, size);
    else
        for (size_t done = 0; done < size; done += item_size)
            memcpy(target + done, item, item_size);
}
