/* How well each byte of device memory is known: one mark for each, in a mapping like the twin.
 *
 * whyoom/simulator/values sets the marks of what it computes. Copies carry them along, and memory
 * that is freed turns blank. Addresses here are the marks' own, from whyoom_sim_knowledge(). */
#ifndef WO_SIM_KNOWN_H
#define WO_SIM_KNOWN_H

#include "simulator/api.h"

enum {
    WO_SIM_BLANK,   /* nothing was stored */
    WO_SIM_GUESSED, /* made from stand-ins or random numbers */
    WO_SIM_KNOWN,   /* what a real GPU would hold */
};

/* The lowest of the marks. */
WO_API int whyoom_sim_least_known(const void *marks, size_t size);
/* `from` is null for a copy from the host, whose bytes are known. */
void wo_sim_copy_marks(void *to, const void *from, size_t size);
/* Turns what is known into a guess. */
void wo_sim_doubt_marks(void *marks, size_t size);

#endif
