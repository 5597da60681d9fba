/* Whose line keeps a finding's memory: the user's, or a library's that the user's line calls. */
#ifndef WO_ENGINE_LIBRARY_H
#define WO_ENGINE_LIBRARY_H

#include "engine/finding.h"

typedef struct {
    wo_place place;                /* unknown if the blamed line leads into no library */
    const wo_library_row *package; /* NULL for the standard library */
    bool keeps;                    /* otherwise it only does what the blamed line tells it to */
} wo_library_line;

wo_library_line wo_library_line_of(const wo_finding *finding);

#endif
