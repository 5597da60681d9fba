#include "engine/json/inventory.h"

#include "analysis/thresholds.h"
#include "engine/json/common.h"
#include "engine/json/finding.h"

/* Those of a holder, or with no holder those of the one tensor that was asked about. */
static void write_retainers(wo_buffer *out, const wo_recorded *process, int64_t snapshot,
                            const wo_holder_row *holder) {
    wo_json_open(out, "keepers", '[');
    WO_EACH (retainer, process->recording.retainers) {
        if (retainer->snapshot != snapshot ||
            retainer->holder_path != (holder ? holder->path : 0) ||
            retainer->holder_scope != (holder ? holder->scope : 0) || (holder && !holder->path))
            continue;
        wo_json_open(out, NULL, '{');
        wo_json_text(out, "path", wo_text_of(process, retainer->path));
        wo_json_text(out, "root", wo_root_name(retainer->root));
        wo_json_text(out, "scope", wo_text_of(process, retainer->scope));
        wo_json_bool(out, "in_library", retainer->flags & WO_HOLDER_LIBRARY);
        wo_json_int(out, "bytes", retainer->bytes);
        wo_json_close(out, '}');
    }
    wo_json_close(out, ']');
}

static void write_entry(wo_buffer *out, const wo_recorded *process, const wo_holder_row *holder) {
    const wo_site_row *made = wo_user_site(process, wo_find_site(process, holder->made_site));
    wo_json_open(out, NULL, '{');
    wo_json_int(out, "bytes", holder->sum[WO_SUM_TENSOR_BYTES]);
    wo_write_device(out, "device", holder->device);
    wo_json_bool(out, "keeps_frames", holder->flags & WO_HOLDER_FRAMES);
    wo_write_holder(out, "holder", process, holder);
    wo_write_place(out, "made_at", process, wo_site_place(process, made));
    write_retainers(out, process, holder->snapshot, holder);
    wo_json_close(out, '}');
}

/* A holder of both kinds of memory is in both lists. */
static void write_host(wo_buffer *out, const wo_recorded *process, int64_t snapshot) {
    wo_json_open(out, "host", '[');
    WO_EACH (holder, process->recording.holders) {
        int64_t bytes = holder->sum[WO_SUM_HOST_BYTES];
        if (holder->snapshot != snapshot || holder->root >= WO_ROOT_NONE ||
            bytes < WO_LISTED_HOST_BYTES)
            continue;
        wo_json_open(out, NULL, '{');
        wo_json_int(out, "bytes", bytes);
        wo_write_holder(out, "holder", process, holder);
        wo_json_close(out, '}');
    }
    wo_json_close(out, ']');
}

void wo_write_inventory(wo_buffer *out, const wo_recorded *process) {
    const wo_heap_snapshot_row *latest = NULL;
    WO_EACH (snapshot, process->recording.snapshots)
        if (snapshot->reason == WO_FOR_INVENTORY) latest = snapshot;
    if (!latest) {
        wo_json_null(out, "inventory");
        return;
    }
    wo_json_open(out, "inventory", '{');
    wo_json_int(out, "ms", latest->elapsed_us / 1000);
    wo_json_bool(out, "complete", latest->complete);
    wo_json_open(out, "devices", '[');
    WO_EACH (total, process->recording.totals) {
        wo_json_open(out, NULL, '{');
        wo_write_device(out, "device", total->device);
        wo_json_int(out, "bytes", total->bytes);
        wo_json_close(out, '}');
    }
    wo_json_close(out, ']');
    wo_json_open(out, "entries", '[');
    WO_EACH (holder, process->recording.holders)
        if (holder->snapshot == latest->id && holder->root != WO_ROOT_CONTEXT &&
            holder->sum[WO_SUM_TENSOR_BYTES] > 0)
            write_entry(out, process, holder);
    wo_json_close(out, ']');
    write_host(out, process, latest->id);
    write_retainers(out, process, latest->id, NULL);
    wo_json_close(out, '}');
}
