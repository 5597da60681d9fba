/* Finds functions in another process, by reading the loader's tables in its memory. So it needs
 * none of its files, which may since have been replaced. */
#ifndef WO_INJECTOR_SYMBOLS_H
#define WO_INJECTOR_SYMBOLS_H

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct {
    int memory;     /* its /proc/PID/mem */
    uint64_t first; /* the address of the loader's entry for the program, or 0 */
} wo_libraries;

wo_libraries wo_libraries_of(pid_t pid, int memory);
/* The function that the program itself would get by that name, or 0. */
uint64_t wo_find_symbol(const wo_libraries *libraries, const char *name);
/* Where the C library's code has these instructions, or 0. */
uint64_t wo_find_instructions(const wo_libraries *libraries, const void *bytes, size_t size);

#endif
