#include "base/alloc.h"

#include <setjmp.h>
#include <stdlib.h>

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

static void *checked(void *memory) {
    if (memory) return memory;
    if (guard) longjmp(*guard, 1);
    abort();
}

void *wo_alloc(size_t count, size_t size) { return checked(calloc(WO_MAX(count, 1), size)); }

void *wo_resize(void *memory, size_t count, size_t size) {
    return checked(reallocarray(memory, WO_MAX(count, 1), size));
}
