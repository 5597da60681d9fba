#include "engine/json/peak.h"

#include <ctype.h>
#include <stdio.h>

#include "analysis/shape.h"
#include "analysis/thresholds.h"
#include "engine/forecast.h"
#include "engine/json/common.h"
#include "engine/json/postmortem.h"

enum { MOST_LISTED = 12, NAME_SIZE = 256 };

typedef struct {
    const wo_recorded *process;
    const wo_device_row *device;
    double parts[WO_PARTS];
    double tracked; /* of the activations */
    wo_wastes wastes;
} peak;

typedef struct {
    double bytes;
    wo_place place;
    int64_t part;
    char name[NAME_SIZE];
} group;

typedef struct {
    WO_VEC(group) all;
    wo_map positions;
} groups;

static group *group_for(groups *self, uint64_t key) {
    uint64_t *position = wo_map_slot(&self->positions, key);
    if (!*position) {
        WO_PUSH(self->all, (group){0});
        *position = self->all.len;
    }
    return &self->all.at[*position - 1];
}

static int larger_first(const void *left, const void *right) {
    return WO_ORDER(((const group *)right)->bytes, ((const group *)left)->bytes);
}

static void free_groups(groups *self) {
    WO_FREE(self->all);
    wo_map_free(&self->positions);
}

static void write_lines(wo_buffer *out, const peak *self, const char *key, size_t most) {
    groups lines = {0};
    WO_EACH (share, self->process->recording.shares) {
        const wo_site_row *site = wo_find_site(self->process, share->site);
        if (share->device != self->device->device || !site || (uint64_t)share->part >= WO_PARTS)
            continue;
        site = wo_user_site(self->process, site);
        group *line =
            group_for(&lines, wo_hash_pair((uint64_t)site->file,
                                           (uint64_t)site->line << 3 | (uint64_t)share->part));
        line->bytes += (double)share->bytes;
        line->place = wo_site_place(self->process, site);
        line->part = share->part;
    }
    WO_SORT(lines.all, larger_first);
    wo_json_open(out, key, '[');
    for (size_t i = 0; i < WO_MIN(lines.all.len, most); i++) {
        wo_json_open(out, NULL, '{');
        wo_write_place_keys(out, self->process, lines.all.at[i].place);
        wo_json_text(out, "part", wo_part_name(lines.all.at[i].part));
        wo_json_int(out, "bytes", wo_whole(lines.all.at[i].bytes));
        wo_json_close(out, '}');
    }
    wo_json_close(out, ']');
    free_groups(&lines);
}

/* Activations by the module that made them. With `blocks`, by the numbered module around that, as
 * in "Net.layers.3": those are what one checkpoints. */
static groups by_module(const peak *self, bool blocks) {
    groups modules = {0};
    WO_EACH (share, self->process->recording.shares) {
        const char *name = wo_text_of(self->process, share->module);
        if (share->device != self->device->device || share->part != WO_PART_ACTIVATIONS || !name)
            continue;
        size_t length = blocks ? 0 : strlen(name);
        for (const char *dot = strchr(name, '.'); dot && !length; dot = strchr(dot + 1, '.'))
            if (isdigit((unsigned char)dot[1]))
                length = (size_t)(dot + 1 - name) + strcspn(dot + 1, ".");
        if (!length) continue;
        group *module = group_for(&modules, wo_hash_bytes(0, name, length));
        memcpy(module->name, name, WO_MIN(length, NAME_SIZE - 1));
        module->bytes += (double)(blocks ? share->tracked : share->bytes);
    }
    WO_SORT(modules.all, larger_first);
    return modules;
}

static void write_modules(wo_buffer *out, const peak *self, const char *key, size_t most) {
    groups modules = by_module(self, false);
    wo_json_open(out, key, '[');
    for (size_t i = 0; i < WO_MIN(modules.all.len, most); i++) {
        wo_json_open(out, NULL, '{');
        wo_json_text(out, "module", modules.all.at[i].name);
        wo_json_int(out, "bytes", wo_whole(modules.all.at[i].bytes));
        wo_json_close(out, '}');
    }
    wo_json_close(out, ']');
    free_groups(&modules);
}

typedef struct {
    double saves;
    const char *kind;
    const wo_finding *finding;
    char modules[NAME_SIZE];
} remedy;

static int saves_more_first(const void *left, const void *right) {
    return WO_ORDER(((const remedy *)right)->saves, ((const remedy *)left)->saves);
}

/* Checkpointed blocks keep their inputs, and one block's activations at a time. */
static remedy checkpointing(const peak *self) {
    remedy result = {.kind = "checkpoint"};
    groups blocks = by_module(self, true);
    for (size_t i = 1; i < blocks.all.len; i++) result.saves += blocks.all.at[i].bytes;
    const char *number = blocks.all.len ? strrchr(blocks.all.at[0].name, '.') : NULL;
    if (number)
        memcpy(result.modules, blocks.all.at[0].name, (size_t)(number - blocks.all.at[0].name));
    free_groups(&blocks);
    return result;
}

/* The copies of recurrent layers' weights, and the layer that has most of them. */
static remedy flattening(const peak *self) {
    remedy result = {.kind = "flatten-parameters"};
    int64_t most = 0;
    WO_EACH (share, self->process->recording.shares) {
        const wo_site_row *site = wo_find_site(self->process, share->site);
        if (share->device != self->device->device || !site || !(site->flags & WO_SITE_WEIGHT_COPY))
            continue;
        result.saves += (double)share->bytes;
        const char *name = wo_text_of(self->process, share->module);
        if (!name || share->bytes <= most) continue;
        most = share->bytes;
        snprintf(result.modules, sizeof result.modules, "%s", name);
    }
    return result;
}

/* The first finding whose graph or growth is in this peak. */
static remedy mending(const peak *self, const wo_findings *findings) {
    WO_EACH (finding, *findings) {
        if (finding->process != self->process || wo_is_note(finding) || !finding->loop ||
            finding->kind == WO_OUT_OF_MEMORY || wo_finding_device(finding) != self->device->device)
            continue;
        bool unrolled = finding->kind == WO_GRAPH_UNROLLED ||
                        (finding->kind == WO_GRAPH_UNUSED && self->process->recording.ooms.len &&
                         !wo_runs_backward(finding->loop));
        double iterations = unrolled
                                ? (double)(finding->loop->longest_run - WO_TRUNCATED_ITERATIONS)
                                : (double)finding->loop->iterations;
        double saves = (finding->tensor_rate + finding->working_rate) * iterations;
        return (remedy){WO_MIN(saves, (double)self->device->peak - self->parts[WO_PART_PARAMETERS]),
                        unrolled ? "truncate" : "mend-finding", finding, ""};
    }
    return (remedy){0};
}

/* The step that ran out on this device, or NULL. */
static const wo_failure_row *failed_step(const peak *self) {
    const wo_recording *recording = &self->process->recording;
    bool ran_out = recording->ooms.len && recording->ooms.at[0].device == self->device->device;
    return ran_out ? recording->failures.at : NULL;
}

static remedy without_graphs(const peak *self) {
    wo_wastes at_error = failed_step(self) ? wo_waste_at_error(self->process) : (wo_wastes){0};
    remedy result = {.kind = "no-grad"};
    const wo_wastes *wastes = failed_step(self) ? &at_error : &self->wastes;
    WO_EACH (waste, *wastes)
        if (waste->kind == WO_WASTE_GRAPH) result.saves += (double)waste->bytes;
    WO_FREE(at_error);
    return result;
}

static double bytes_per_batch(const peak *self) {
    if (failed_step(self)) return (double)failed_step(self)->per_batch;
    double bytes = self->parts[WO_PART_ACTIVATIONS] + self->parts[WO_PART_INPUTS];
    WO_EACH (share, self->process->recording.shares) {
        const wo_site_row *site = wo_find_site(self->process, share->site);
        if (share->device == self->device->device && share->part == WO_PART_TEMPORARIES && site &&
            !(site->flags & WO_SITE_OPTIMIZER))
            bytes += (double)share->bytes;
    }
    return bytes;
}

/* If only an unusual input failed, the batch is not too large: that input is. */
static remedy less_input(const peak *self, double per_batch) {
    const wo_failure_row *failure = failed_step(self);
    double usual = failure ? wo_shape_elements(&failure->earlier_input) : 0;
    if (usual <= 0)
        return (remedy){.saves = WO_SMALLER_BATCH_SAVING * per_batch, .kind = "smaller-batch"};
    double part = usual / WO_MAX(wo_shape_elements(&failure->input), usual);
    return (remedy){.saves = (1 - part) * per_batch, .kind = "smaller-input"};
}

static void write_remedies(wo_buffer *out, const peak *self, const wo_findings *findings) {
    const double *parts = self->parts;
    remedy mend = mending(self, findings), flatten = flattening(self);
    remedy no_grad = without_graphs(self);
    remedy remedies[] = {
        mend,
        flatten,
        no_grad,
        /* The copies count as activations, but are as large for any batch. */
        less_input(self, bytes_per_batch(self) - flatten.saves),
        WO_MAX(mend.saves, no_grad.saves) > WO_MENDED_SHARE * self->tracked ? (remedy){0}
                                                                            : checkpointing(self),
        {.saves = WO_LIGHTER_OPTIMIZER_SAVING * parts[WO_PART_OPTIMIZER],
         .kind = "lighter-optimizer"},
    };
    qsort(remedies, WO_COUNT(remedies), sizeof *remedies, saves_more_first);
    wo_json_open(out, "remedies", '[');
    for (const remedy *one = remedies; one < remedies + WO_COUNT(remedies); one++) {
        if (!one->kind || one->saves < WO_REMEDY_SHARE * (double)self->device->peak) continue;
        wo_json_open(out, NULL, '{');
        wo_json_text(out, "kind", one->kind);
        wo_json_int(out, "saves", wo_whole(one->saves));
        wo_json_text(out, "modules", *one->modules ? one->modules : NULL);
        wo_write_loop(out, "loop", self->process, one->finding ? one->finding->loop : NULL);
        wo_json_close(out, '}');
    }
    wo_json_close(out, ']');
}

static double merit(const wo_recorded *process, const wo_device_row *device) {
    bool ran_out =
        process->recording.ooms.len && process->recording.ooms.at[0].device == device->device;
    return (ran_out ? 2e18 : device->device ? 1e17 : 0) + (double)device->peak;
}

static peak choose(const wo_recorded *processes, size_t count) {
    peak best = {0};
    for (const wo_recorded *process = processes; process < processes + count; process++)
        WO_EACH (device, process->recording.devices)
            if (!best.device || merit(process, device) > merit(best.process, best.device))
                best = (peak){.process = process, .device = device};
    if (!best.device) return best;
    WO_EACH (share, best.process->recording.shares) {
        if (share->device != best.device->device) continue;
        best.parts[(uint64_t)share->part < WO_PARTS ? share->part : WO_PART_OTHER] +=
            (double)share->bytes;
        if (share->part != WO_PART_ACTIVATIONS) continue;
        best.tracked += (double)share->tracked;
    }
    return best;
}

void wo_write_peak(wo_buffer *out, const wo_recorded *processes, size_t count,
                   const wo_findings *findings, bool succeeded) {
    static const wo_recorded nobody;
    static const wo_device_row nothing;
    peak self = choose(processes, count);
    if (!self.device) self = (peak){.process = &nobody, .device = &nothing};
    const wo_device_row *device = self.device;
    wo_json_open(out, "peak", '{');
    wo_json_int(out, "bytes", device->peak);
    wo_write_device(out, "device", device->device);
    wo_json_maybe(out, "process", self.process != &nobody,
                  self.process == &nobody ? 0 : self.process - processes);
    wo_json_open(out, "parts", '{');
    for (int i = 1; i <= WO_PARTS; i++)
        wo_json_int(out, wo_part_name(i % WO_PARTS), wo_whole(self.parts[i % WO_PARTS]));
    wo_json_close(out, '}');
    wo_json_maybe(out, "reserved", device->device, device->peak_reserved);
    /* The context and its libraries lie outside the allocator, and stay much the same. */
    wo_json_maybe(out, "driver_bytes", device->process_bytes,
                  device->process_bytes - device->reserved + device->peak_reserved);
    wo_json_maybe(out, "capacity", device->capacity, device->capacity);
    wo_json_maybe(out, "limit", self.process->row.limit, self.process->row.limit);
    write_lines(out, &self, "lines", MOST_LISTED);
    write_modules(out, &self, "modules", MOST_LISTED);
    write_lines(out, &self, "all_lines", SIZE_MAX);
    write_modules(out, &self, "all_modules", SIZE_MAX);
    self.wastes = wo_waste_at_peak(self.process, device, succeeded);
    wo_write_peak_contents(out, self.process, device, &self.wastes);
    if (device->peak) {
        write_remedies(out, &self, findings);
    } else {
        wo_json_open(out, "remedies", '[');
        wo_json_close(out, ']');
    }
    wo_json_close(out, '}');
    WO_FREE(self.wastes);
}
