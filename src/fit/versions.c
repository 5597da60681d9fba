#include "fit/versions.h"

enum { HOPPER = 9 };

/* One that does not say is taken to be new. */
static bool is_at_least(const wo_recording *recording, long major, long minor) {
    const char *version = wo_string(recording, recording->processes.at[0].torch);
    if (!version) return true;
    char *rest;
    long own_major = strtol(version, &rest, 10);
    if (*rest != '.') return true;
    return own_major == major ? strtol(rest + 1, NULL, 10) >= minor : own_major > major;
}

int64_t wo_default_workspace(const wo_recording *recording, int generation) {
    bool large = generation == HOPPER || (generation > HOPPER && is_at_least(recording, 2, 11));
    return large ? WO_LARGE_WORKSPACE : WO_SMALL_WORKSPACE;
}

bool wo_prefers_oldest_segment(const wo_recording *recording) {
    return is_at_least(recording, 2, 13);
}
