/* Keeps one block between two calls, from whichever allocator it is bound to. */
#include <stdlib.h>

static void *block;

void begin(void) { block = malloc(4096); }

void end(void) { free(block); }
