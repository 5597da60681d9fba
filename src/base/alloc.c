#include "base/alloc.h"

#include <setjmp.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

static _Thread_local jmp_buf *guard;

bool wo_guarded(void (*work)(void *), void *argument) {
    jmp_buf here;
    jmp_buf *const outer = guard;
    guard = &here;
    if (setjmp(here)) {
        guard = outer;
        return false;
    }
    work(argument);
    guard = outer;
    return true;
}

/* A heap snapshot jumps about in arrays of many megabytes, and huge pages make that much faster. */
static void *checked(void *memory, size_t size) {
    enum { PAGE = 4096, LARGE = 32 << 20 };
    if (memory && size >= LARGE) {
        uintptr_t start = (uintptr_t)memory / PAGE * PAGE;
        madvise((void *)start, (uintptr_t)memory + size - start, MADV_HUGEPAGE);
    }
    if (memory) return memory;
    if (guard) longjmp(*guard, 1);
    abort();
}

void *wo_alloc(size_t count, size_t size) {
    return checked(calloc(WO_MAX(count, 1), size), count * size);
}

void *wo_resize(void *memory, size_t count, size_t size) {
    return checked(reallocarray(memory, WO_MAX(count, 1), size), count * size);
}
