#include "explain/snapshot_report.h"

#include "base/json.h"
#include "explain/settings_search.h"
#include "explain/timeline.h"

enum { LISTED_SITES = 20 };

typedef struct {
    uint32_t site;
    wo_holding holding;
} share;

static void write_size(wo_buffer *out, const char *key, uint64_t size) {
    wo_json_int(out, key, (int64_t)size);
}

static void write_frame(wo_buffer *out, const char *key, const wo_sites *sites, uint32_t number) {
    if (!number) {
        wo_json_null(out, key);
        return;
    }
    const wo_site_frame *frame = &sites->frames.at[number - 1];
    wo_json_open(out, key, '{');
    wo_json_text(out, "file", frame->file);
    wo_json_int(out, "line", frame->line);
    wo_json_text(out, "function", frame->function);
    wo_json_close(out, '}');
}

static void write_site(wo_buffer *out, const wo_sites *sites, uint32_t number) {
    wo_alloc_site site = number ? sites->sites.at[number - 1] : (wo_alloc_site){0};
    write_frame(out, "made_at", sites, site.frame);
    write_frame(out, "called_from", sites, site.caller);
    wo_json_bool(out, "backward", site.backward);
}

static int largest_first(const void *left, const void *right) {
    const share *a = left, *b = right;
    return a->holding.bytes != b->holding.bytes ? WO_ORDER(b->holding.bytes, a->holding.bytes)
                                                : WO_ORDER(a->site, b->site);
}

/* Lists the largest sites by the wo_holding at `offset` in their history. */
static void write_sites(wo_buffer *out, const char *key, const wo_sites *sites,
                        const wo_timeline *timeline, size_t offset) {
    WO_VEC(share) shares = {0};
    WO_EACH (history, timeline->sites) {
        const wo_holding *holding = (const void *)((const char *)history + offset);
        if (holding->bytes) WO_PUSH(shares, (share){history->site, *holding});
    }
    WO_SORT(shares, largest_first);
    wo_json_open(out, key, '[');
    for (size_t i = 0; i < WO_MIN(shares.len, LISTED_SITES); i++) {
        wo_json_open(out, NULL, '{');
        write_size(out, "bytes", shares.at[i].holding.bytes);
        write_size(out, "blocks", shares.at[i].holding.blocks);
        write_site(out, sites, shares.at[i].site);
        wo_json_close(out, '}');
    }
    wo_json_close(out, ']');
    WO_FREE(shares);
}

static void write_usage(wo_buffer *out, wo_snapshot_usage usage) {
    write_size(out, "reserved", usage.reserved);
    write_size(out, "allocated", usage.allocated);
    write_size(out, "requested", usage.requested);
    write_size(out, "pending", usage.pending);
    write_size(out, "releasable", usage.releasable);
    write_size(out, "stranded", usage.stranded);
    write_size(out, "largest_free", usage.largest_free);
}

static bool ran_out(const wo_snapshot_trace *trace) {
    WO_EACH (event, *trace)
        if (event->action == WO_TRACE_OOM) return true;
    return false;
}

/* Returns the one to look into: that with most reserved, among those that ran out if any did. */
static uint32_t write_devices(wo_buffer *out, const wo_snapshot *snapshot) {
    uint32_t chosen = 0;
    uint64_t highest = 0;
    wo_json_open(out, "devices", '[');
    for (int device = 0; device < WO_SNAPSHOT_MOST_DEVICES; device++) {
        wo_snapshot_usage usage = wo_snapshot_measure(snapshot, device);
        const wo_snapshot_trace *trace = &snapshot->traces[device];
        if (!usage.reserved && !trace->len) continue;
        wo_json_open(out, NULL, '{');
        wo_json_int(out, "device", device);
        write_usage(out, usage);
        wo_json_close(out, '}');
        uint64_t interest = 1 + usage.reserved + (ran_out(trace) ? 2 * WO_CACHE_MOST : 0);
        if (interest > highest) chosen = (uint32_t)device;
        highest = WO_MAX(highest, interest);
    }
    wo_json_close(out, ']');
    return chosen;
}

static void write_trace(wo_buffer *out, const wo_sites *sites, const wo_timeline *timeline,
                        const wo_settings_search *search) {
    wo_json_open(out, "trace", '{');
    write_size(out, "allocations", timeline->allocations);
    write_size(out, "at_start", timeline->at_start);
    write_size(out, "at_peak", timeline->at_peak);
    write_size(out, "at_end", timeline->at_end);
    write_size(out, "peak_reserved", search->recorded_peak);
    write_sites(out, "peak_sites", sites, timeline, offsetof(wo_site_history, at_peak));
    write_sites(out, "growing_sites", sites, timeline, offsetof(wo_site_history, growth));
    if (search->failure) {
        wo_json_open(out, "out_of_memory", '{');
        write_size(out, "requested", search->failure->size);
        write_size(out, "free", search->failure->device_free);
        write_size(out, "available", search->available);
        write_site(out, sites, search->failure->site);
        wo_json_close(out, '}');
    } else {
        wo_json_null(out, "out_of_memory");
    }
    wo_json_close(out, '}');
}

static void write_replay(wo_buffer *out, const wo_settings_search *search) {
    wo_json_open(out, "replay", '{');
    write_size(out, "peak_reserved", search->as_run.peak_reserved);
    write_size(out, "peak_allocated", search->as_run.peak_allocated);
    wo_json_open(out, "settings", '[');
    for (size_t i = 0; i < search->setting_count; i++) {
        const wo_setting *setting = &search->search[i];
        wo_json_open(out, NULL, '{');
        wo_json_text(out, "option", setting->option);
        wo_json_maybe(out, "needs", setting->needs, (int64_t)setting->needs);
        if (search->failure)
            wo_json_bool(out, "fits", setting->needs && setting->needs <= search->available);
        else
            wo_json_null(out, "fits");
        wo_json_close(out, '}');
    }
    wo_json_close(out, ']');
    wo_json_text(out, "advised", search->search[search->advised].option);
    wo_json_close(out, '}');
}

void wo_snapshot_report(const wo_snapshot *snapshot, wo_buffer *out) {
    wo_json_open(out, NULL, '{');
    wo_json_int(out, "format", 1);
    wo_json_open(out, "snapshot", '{');
    write_usage(out, wo_snapshot_measure(snapshot, WO_EVERY_DEVICE));
    uint32_t device = write_devices(out, snapshot);
    wo_json_int(out, "device", device);
    wo_trace_start start = wo_rewind(snapshot, device);
    wo_timeline timeline = wo_timeline_of(snapshot, device, &start);
    write_sites(out, "sites", &snapshot->sites, &timeline, offsetof(wo_site_history, at_end));
    wo_json_close(out, '}');
    if (timeline.allocations || ran_out(&snapshot->traces[device])) {
        wo_settings_search search = wo_try_settings(snapshot, device, &start);
        write_trace(out, &snapshot->sites, &timeline, &search);
        write_replay(out, &search);
    } else {
        wo_json_null(out, "trace");
        wo_json_open(out, "replay", '{');
        wo_json_null(out, "peak_reserved");
        wo_json_close(out, '}');
    }
    wo_json_close(out, '}');
    WO_FREE(timeline.sites);
    wo_trace_start_free(&start);
}
