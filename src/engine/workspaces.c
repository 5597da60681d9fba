#include "engine/workspaces.h"

/* The most that one line's workspaces come to: cuBLAS's and cuBLASLt's, at their largest. Beyond
 * that it is a cache of the model's own. */
#define MOST_WORKSPACE_BYTES (64 * WO_MIB)

/* It is no part of the model or of a step, yet an operation, a model or backward() made it. Data
 * that the user's own line put on the GPU is no part of them either, but is the program's. */
static bool is_workspace(const wo_recorded *process, const wo_breakdown_row *share) {
    const wo_site_row *site = wo_find_site(process, share->site);
    return share->device && share->part == WO_PART_OTHER && site &&
           (share->tracked || site->flags & WO_SITE_FORWARD || !(site->flags & WO_SITE_USER));
}

double wo_peak_without_workspaces(const wo_recorded *process, int64_t device) {
    const wo_device_row *row = wo_find_device(process, device);
    double peak = row ? (double)row->peak : 0;
    WO_EACH (share, process->recording.shares)
        if (share->device == device && is_workspace(process, share))
            peak -= (double)WO_MIN(share->bytes, MOST_WORKSPACE_BYTES);
    return WO_MAX(peak, 0);
}
