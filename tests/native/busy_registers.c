/* Keeps values in registers, flags, errno and the red zone until told to stop, and returns whether
 * all of them lasted. Preloaded into a tracer, it kills that at its DIE_AT'th ptrace() instead. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

int values_last(volatile char *stop) {
    const long pattern[4] = {0x1111, 0x2222, 0x3333, 0x4444};
    long first[4], last[4], below;
    errno = 77;
    __asm__ volatile(
        "sub $256, %%rsp; movq $55, -120(%%rsp)\n"
        "vmovdqu (%[pattern]), %%ymm0; vmovdqu (%[pattern]), %%ymm15\n"
        "1: cmpb $0, (%[stop]); je 1b\n"
        "vmovdqu %%ymm0, (%[first]); vmovdqu %%ymm15, (%[last])\n"
        "mov -120(%%rsp), %[below]; add $256, %%rsp\n"
        : [below] "=&r"(below)
        : [pattern] "r"(pattern), [stop] "r"(stop), [first] "r"(first), [last] "r"(last)
        : "xmm0", "xmm15", "memory", "cc");
    return errno == 77 && below == 55 && !memcmp(first, pattern, sizeof first) &&
           !memcmp(last, pattern, sizeof last);
}

long ptrace(int request, int pid, void *address, void *data) {
    static int calls;
    if (++calls == atoi(getenv("DIE_AT"))) raise(SIGKILL);
    return ((long (*)(int, int, void *, void *))dlsym(RTLD_NEXT, "ptrace"))(request, pid, address,
                                                                            data);
}
