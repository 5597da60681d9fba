/* `whyoom report --now` asks for an inventory by changing a file in the run's folder, which reaches
 * processes on other hosts too. Needs the GIL and wo_guarded(). */
#ifndef WO_PROBE_BLAME_SNAPSHOT_REQUEST_H
#define WO_PROBE_BLAME_SNAPSHOT_REQUEST_H

#include <stdbool.h>

/* How long a request may lie unseen while a loop goes round. */
enum { WO_REQUEST_POLL_US = 1000000 };

/* Takes the inventory if there is a new request, and says whether it did. */
bool wo_answer_snapshot_request(void);

#endif
