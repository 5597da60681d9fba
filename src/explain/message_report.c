#include "explain/message_report.h"

#include "allocator/rules.h"
#include "base/json.h"

static const char *const part_names[WO_OOM_PARTS] = {
    [WO_OOM_PART_TENSORS] = "tensors",
    [WO_OOM_PART_PRIVATE_POOLS] = "private_pools",
    [WO_OOM_PART_FRAGMENTS] = "fragments",
    [WO_OOM_PART_OVERHEAD] = "overhead",
    [WO_OOM_PART_OTHERS] = "other_processes",
    [WO_OOM_PART_REST] = "rest",
    [WO_OOM_PART_FREE] = "free",
};

static const char *const cause_names[WO_OOM_CAUSES] = {
    [WO_OOM_BAD_SIZE] = "bad-size",
    [WO_OOM_OVER_CAPACITY] = "over-capacity",
    [WO_OOM_GROWTH] = "growth",
    [WO_OOM_FRACTION] = "fraction",
    [WO_OOM_OVERCOMMITTED] = "overcommitted",
    [WO_OOM_OTHER_PROCESSES] = "other-processes",
    [WO_OOM_OTHER_LIBRARY] = "other-library",
    [WO_OOM_PRIVATE_POOLS] = "private-pools",
    [WO_OOM_FRAGMENTATION] = "fragmentation",
    [WO_OOM_REFUSED] = "refused",
    [WO_OOM_LARGE_REQUEST] = "large-request",
    [WO_OOM_FULL] = "full",
    [WO_OOM_HOST] = "host",
    [WO_OOM_OUTSIDE] = "outside-allocator",
    [WO_OOM_UNTOLD] = "unknown",
};

/* A small segment serves any tensor up to 1 MiB, and a large one any of 1 to 10 MiB, or 18 to 20.
 */
static const char *segment_name(int64_t requested) {
    if (requested == WO_SMALL_SEGMENT) return "small";
    return requested == WO_LARGE_SEGMENT ? "large" : NULL;
}

void wo_message_report(const wo_oom_figures *figures, bool cached, wo_buffer *out) {
    wo_oom_verdict verdict = wo_oom_judge(figures);
    wo_json_open(out, NULL, '{');
    wo_json_text(out, "request_segment", cached ? segment_name(figures->requested) : NULL);
    wo_json_open(out, "parts", '{');
    for (int i = 0; i < WO_OOM_PARTS; i++)
        wo_json_maybe(out, part_names[i], verdict.parts[i] >= 0, verdict.parts[i]);
    wo_json_close(out, '}');
    wo_json_open(out, "causes", '[');
    for (size_t i = 0; i < verdict.cause_count; i++)
        wo_json_text(out, NULL, cause_names[verdict.causes[i]]);
    wo_json_close(out, ']');
    wo_json_close(out, '}');
}
