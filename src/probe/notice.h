/* The probe's one message to the user. */
#ifndef WO_PROBE_NOTICE_H
#define WO_PROBE_NOTICE_H

/* Writes a line to stderr, if that can be done without harm to the program. Needs the GIL. */
void wo_notice_stopped(const char *reason);

#endif
