/* Starts and ends the recording of this process. Everything needs the GIL. A failure never reaches
 * the program: recording stops, and one line on stderr says why. */
#ifndef WO_PROBE_SESSION_H
#define WO_PROBE_SESSION_H

#include "probe/tracking/owners.h"

typedef struct {
    const char *folder;
    wo_owners owners;
    long limit;  /* on tensor bytes; 0 for none */
    bool helper; /* multiprocessing started this process */
    /* Only for a process that was started without whyoom: */
    bool attached, forked;
    unsigned long main_thread; /* its pthread_t; 0 if it is the caller */
} wo_options;

/* PyTorch's libraries must be loaded. Does nothing while a session is on. */
void wo_session_start(const wo_options *options);
void wo_session_stop(bool died_of_memory);
/* Ends a session that was attached, and takes the hooks out. False if that has to wait for another
 * thread. */
bool wo_session_detach(void);
/* In a forked child, once Python has reset itself. */
void wo_session_after_fork(void);
/* Runs `work` as the probe's own. False if no session is on, or the work ended it. */
bool wo_session_work(void (*work)(void *), void *argument);
/* Something is being imported, which may load a library. */
void wo_session_note_import(void);

#endif
