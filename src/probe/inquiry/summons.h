/* `whyoom report --now` asks for an inventory by changing a file in the run's folder, which reaches
 * processes on other hosts too. Needs the GIL and wo_guarded(). */
#ifndef WO_SUMMONS_H
#define WO_SUMMONS_H

#include <stdbool.h>

/* How long a request may lie unseen while a loop goes round. */
enum { WO_SUMMONS_US = 1000000 };

/* Takes the inventory if there is a new request, and says whether it did. */
bool wo_answer_summons(void);

#endif
