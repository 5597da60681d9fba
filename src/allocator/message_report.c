#include "allocator/message_report.h"

#include "allocator/cause.h"
#include "base/json.h"

static const char *const backend_names[] = {
    [WO_OOM_CUDA] = "cuda", [WO_OOM_HIP] = "hip", [WO_OOM_XPU] = "xpu",
    [WO_OOM_MPS] = "mps",   [WO_OOM_CPU] = "cpu",
};

static const char *const form_names[] = {
    [WO_OOM_ALLOCATOR] = "allocator",
    [WO_OOM_ASYNC] = "async",
    [WO_OOM_DRIVER] = "driver",
    [WO_OOM_WARNING] = "warning",
};

static const char *const figure_names[WO_OOM_FIGURES] = {
    [WO_OOM_DEVICE] = "device",   [WO_OOM_REQUESTED] = "requested", [WO_OOM_CAPACITY] = "capacity",
    [WO_OOM_FREE] = "free",       [WO_OOM_ALLOCATED] = "allocated", [WO_OOM_RESERVED] = "reserved",
    [WO_OOM_ALLOWED] = "allowed",
};

static const char *const request_names[] = {
    [WO_OOM_SMALL_SEGMENT] = "small",
    [WO_OOM_LARGE_SEGMENT] = "large",
};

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
    [WO_OOM_FRACTION] = "fraction",
    [WO_OOM_OVERCOMMITTED] = "overcommitted",
    [WO_OOM_OTHER_PROCESSES] = "other-processes",
    [WO_OOM_OTHER_LIBRARY] = "other-library",
    [WO_OOM_FRAGMENTATION] = "fragmentation",
    [WO_OOM_REFUSED] = "refused",
    [WO_OOM_LARGE_REQUEST] = "large-request",
    [WO_OOM_FULL] = "full",
    [WO_OOM_HOST] = "host",
    [WO_OOM_OUTSIDE] = "outside-allocator",
    [WO_OOM_UNTOLD] = "unknown",
};

static void write_sizes(wo_buffer *out, const char *const *names, const int64_t *sizes, int count) {
    for (int i = 0; i < count; i++)
        if (names[i]) wo_json_maybe(out, names[i], sizes[i] >= 0, sizes[i]);
}

static void write_message(wo_buffer *out, const wo_oom_found *found) {
    const wo_oom_message *message = &found->message;
    wo_json_open(out, "message", '{');
    write_sizes(out, figure_names, message->figures, WO_OOM_FIGURES);
    wo_json_close(out, '}');

    wo_json_open(out, "source", '{');
    wo_json_text(out, "backend", backend_names[message->backend]);
    wo_json_text(out, "form", form_names[message->form]);
    wo_json_bool(out, "advises_max_split_size", message->old_advice);
    wo_json_int(out, "line", (int64_t)message->line);
    wo_json_int(out, "messages", (int64_t)found->count);
    wo_json_close(out, '}');

    wo_oom_verdict verdict = wo_oom_judge(message);
    wo_json_text(out, "request_segment", request_names[verdict.request]);
    wo_json_open(out, "parts", '{');
    write_sizes(out, part_names, verdict.parts, WO_OOM_PARTS);
    wo_json_close(out, '}');
    wo_json_open(out, "causes", '[');
    for (size_t i = 0; i < verdict.cause_count; i++)
        wo_json_text(out, NULL, cause_names[verdict.causes[i]]);
    wo_json_close(out, ']');
}

void wo_oom_report(const wo_oom_found *found, wo_buffer *out) {
    wo_json_open(out, NULL, '{');
    wo_json_int(out, "format", 1);
    if (found->count)
        write_message(out, found);
    else
        wo_json_null(out, "message");
    wo_json_close(out, '}');
}
