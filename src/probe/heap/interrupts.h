/* Notices a signal that asks the program to end, whichever thread it reaches, while Python cannot
 * run its handler. The program's own handler still gets it. Needs the GIL. */
#ifndef WO_PROBE_HEAP_INTERRUPTS_H
#define WO_PROBE_HEAP_INTERRUPTS_H

#include <stdbool.h>

void wo_interrupts_listen(void);
/* Whether one has come since then. */
bool wo_was_interrupted(void);
void wo_interrupts_stop(void);

#endif
