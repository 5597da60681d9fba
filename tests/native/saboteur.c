/* Preloaded, it counts C++ exceptions, and can make reallocarray() fail. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>

int thrown;
int (*should_fail)(void);

void __cxa_throw(void *exception, void *type, void (*destroy)(void *)) {
    thrown++;
    void *library = dlopen("libstdc++.so.6", RTLD_LAZY);
    ((__typeof__(&__cxa_throw))dlsym(library, "__cxa_throw"))(exception, type, destroy);
    abort();
}

void *reallocarray(void *block, size_t count, size_t size) {
    return should_fail && should_fail() ? NULL : realloc(block, count * size);
}
