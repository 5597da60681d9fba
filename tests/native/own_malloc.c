/* An allocator that counts its calls, and ends the process if it is given another's block. */
#include <stdlib.h>

static char arena[1 << 16];
static size_t used;
int calls;

void *malloc(size_t size) {
    calls++;
    used += size;
    return arena + used - size;
}

void free(void *block) {
    calls++;
    if ((char *)block < arena || (char *)block >= arena + sizeof arena) abort();
}
