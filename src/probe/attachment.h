/* A session in a process that was started without whyoom. It lasts for as long as `whyoom attach`
 * holds the lock on a folder, so it ends even if that is killed. Everything needs the GIL. */
#ifndef WO_PROBE_ATTACHMENT_H
#define WO_PROBE_ATTACHMENT_H

#include "probe/session.h"

/* These two are for a thread that is not the program's, and give up the GIL while they wait. */

/* Starts a session, and records what is held. Returns why that failed, or else NULL, and then
 * wo_stay_attached() is due. */
const char *wo_attach(const wo_options *options, const char *locked_folder);
/* Returns when the session has ended and its hooks are gone. */
void wo_stay_attached(void);

/* The folder that was given to wo_attach(), or NULL if the process is not attached to. */
const char *wo_attached_by(void);
/* A forked child has the hooks too, and needs a thread of its own to remove them. */
void wo_attachment_after_fork(void);

#endif
