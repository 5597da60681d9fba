#include "engine/json/common.h"

#include <math.h>
#include <stdio.h>

int64_t wo_whole(double figure) {
    return isnan(figure) ? 0 : llround(fmax(fmin(figure, 4e18), -4e18));
}

void wo_write_place_keys(wo_buffer *out, const wo_recorded *process, wo_place place) {
    wo_json_text(out, "file", place.file);
    wo_json_int(out, "line", place.line);
    wo_json_text(out, "function", place.function);
    wo_json_text(out, "source", wo_source_line(process, place.file, place.line));
}

void wo_write_place(wo_buffer *out, const char *key, const wo_recorded *process, wo_place place) {
    if (!place.file) {
        wo_json_null(out, key);
        return;
    }
    wo_json_open(out, key, '{');
    wo_write_place_keys(out, process, place);
    wo_json_close(out, '}');
}

void wo_write_loop(wo_buffer *out, const char *key, const wo_recorded *process,
                   const wo_loop_row *loop) {
    wo_place place = wo_loop_place(process, loop);
    if (!loop || !place.file) {
        wo_json_null(out, key);
        return;
    }
    const wo_site_row *site = wo_find_site(process, loop->site);
    const wo_site_row *entry = wo_user_site(process, site);
    wo_json_open(out, key, '{');
    wo_write_place_keys(out, process, place);
    wo_json_int(out, "last_line", loop->last_line);
    /* An iteration is seen when the next begins, so each run had one more. */
    wo_json_int(out, "iterations", loop->iterations + loop->runs);
    wo_json_int(out, "runs", loop->runs);
    wo_json_text(out, "counts",
                 loop->counts == WO_COUNTS_REQUESTS ? "requests"
                 : loop->counts                     ? "calls"
                                                    : "iterations");
    wo_json_bool(out, "runs_model", wo_runs_model(loop));
    wo_json_bool(out, "runs_backward", wo_runs_backward(loop));
    wo_json_bool(out, "retains_graph", loop->retaining_iterations > 0 && wo_retains_graph(loop));
    wo_write_place(out, "called_from", process,
                   wo_site_place(process, entry == site ? NULL : entry));
    wo_json_close(out, '}');
}

void wo_write_device(wo_buffer *out, const char *key, int64_t device) {
    char name[32] = "cpu";
    if (device) snprintf(name, sizeof name, "cuda:%lld", (long long)device - 1);
    wo_json_text(out, key, name);
}

const char *wo_part_name(int64_t part) {
    static const char *const NAMES[WO_PARTS] = {"other",       "parameters",  "gradients",
                                                "optimizer",   "activations", "inputs",
                                                "temporaries", "buckets"};
    return NAMES[(uint64_t)part < WO_PARTS ? part : WO_PART_OTHER];
}
