#include "engine/json/packages.h"

static size_t imported(const wo_recorded *process) {
    size_t count = 0;
    WO_EACH (package, process->recording.packages) count += package->imported != 0;
    return count;
}

/* A launcher imports less than the ranks that it starts. */
void wo_write_packages(wo_buffer *out, const wo_recorded *processes, size_t count) {
    const wo_recorded *best = NULL;
    for (const wo_recorded *process = processes; process < processes + count; process++)
        if (process->recording.packages.len && (!best || imported(process) > imported(best)))
            best = process;
    if (!best) {
        wo_json_null(out, "packages");
        return;
    }
    wo_json_open(out, "packages", '[');
    WO_EACH (package, best->recording.packages) {
        const char *name = wo_text_of(best, package->name);
        const char *version = wo_text_of(best, package->version);
        if (!name || !version) continue;
        wo_json_open(out, NULL, '{');
        wo_json_text(out, "name", name);
        wo_json_text(out, "version", version);
        wo_json_bool(out, "imported", package->imported != 0);
        wo_json_close(out, '}');
    }
    wo_json_close(out, ']');
}
