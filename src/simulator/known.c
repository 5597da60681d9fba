#include "simulator/known.h"

#include <string.h>

int whyoom_sim_least_known(const void *marks, size_t size) {
    if (memchr(marks, WO_SIM_BLANK, size)) return WO_SIM_BLANK;
    return memchr(marks, WO_SIM_GUESSED, size) ? WO_SIM_GUESSED : WO_SIM_KNOWN;
}

/* Marks that stay as they are must not be written: a page of blanks takes no RAM until then. */
void wo_sim_copy_marks(void *to, const void *from, size_t size) {
    if (!from)
        memset(to, WO_SIM_KNOWN, size);
    else if (memcmp(to, from, size) != 0)
        memmove(to, from, size);
}

void wo_sim_doubt_marks(void *marks, size_t size) {
    unsigned char *mark = memchr(marks, WO_SIM_KNOWN, size);
    for (; mark && mark < (unsigned char *)marks + size; mark++)
        if (*mark == WO_SIM_KNOWN) *mark = WO_SIM_GUESSED;
}
