#include "engine/workspaces.h"

double wo_peak_without_workspaces(const wo_recorded *process, int64_t device) {
    const wo_device_row *row = wo_find_device(process, device);
    double peak = row ? (double)row->peak : 0;
    WO_EACH (share, process->recording.shares) {
        const wo_site_row *site = wo_find_site(process, share->site);
        if (share->device == device && site && site->flags & WO_SITE_WORKSPACE)
            peak -= (double)share->bytes;
    }
    return WO_MAX(peak, 0);
}
