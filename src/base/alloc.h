/* Allocation that never returns NULL: a failure unwinds to the nearest wo_guarded() on this
 * thread. What the abandoned work had allocated is lost, and it must hold no lock of its own. */
#ifndef WO_BASE_ALLOC_H
#define WO_BASE_ALLOC_H

#include <stdbool.h>
#include <stddef.h>

/* Runs work(argument). False if it ran out of memory. Outside any guard a failure aborts. */
bool wo_guarded(void (*work)(void *), void *argument);

/* Zeroed memory for `count` items. The caller frees it with free(). */
void *wo_alloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *wo_resize(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));

#define WO_NEW(type, count) ((type *)wo_alloc((count), sizeof(type)))
#define WO_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define WO_MIN(a, b) ((a) < (b) ? (a) : (b))
#define WO_MAX(a, b) ((a) > (b) ? (a) : (b))

#endif
