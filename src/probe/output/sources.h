/* Copies the source lines that a recording cites into it. Needs the GIL. */
#ifndef WO_PROBE_OUTPUT_SOURCES_H
#define WO_PROBE_OUTPUT_SOURCES_H

#include "recording/recording.h"

/* A line of the user's comes with the few around it. */
void wo_cite(wo_text file, int64_t line, bool user);
/* For a new recording. */
void wo_sources_clear(void);

#endif
