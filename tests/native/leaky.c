/* A library with a leak of its own. */
#include <stdlib.h>
#include <string.h>

static void *volatile last;

void lose(size_t size) {
    last = malloc(size);
    if (last) memset(last, 1, size);
}
