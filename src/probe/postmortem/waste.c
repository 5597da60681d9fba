#include "probe/postmortem/waste.h"

#include "analysis/thresholds.h"
#include "probe/output/recording_state.h"
#include "probe/postmortem/idle.h"
#include "probe/postmortem/untrained.h"
#include "probe/tracking/sites.h"

typedef WO_VEC(wo_waste_row) waste_rows;

static const wo_site *user_frame(uint32_t site) {
    return wo_site_at(wo_site_above(site, wo_site_at(site)->user_depth));
}

/* The user's line that called the model, or that made the block if no model did. */
static const wo_site *calling_frame(uint32_t site) {
    int depth = wo_site_at(site)->outer_module_depth;
    return user_frame(depth ? wo_site_above(site, depth) : site);
}

static uint64_t line_key(const wo_site *site) {
    return wo_hash_pair(site->code, (uint64_t)site->line);
}

static wo_waste_row placed(wo_waste_row row, uint32_t code, int line) {
    if (!code) return row;
    row.file = wo_intern(&wo_output, wo_code_at(code)->file);
    row.function = wo_intern(&wo_output, wo_code_at(code)->function);
    row.line = line;
    return row;
}

/* What one line made. */
typedef struct {
    const wo_site *site;
    long bytes, largest;
    bool flagged;
} line_sum;

typedef struct {
    WO_VEC(line_sum) all;
    wo_map positions;
} line_sums;

static line_sum *sum_for(line_sums *self, const wo_site *site) {
    uint64_t *position = wo_map_slot(&self->positions, line_key(site));
    if (!*position) {
        WO_PUSH(self->all, (line_sum){.site = site});
        *position = self->all.len;
    }
    return &self->all.at[*position - 1];
}

static void free_sums(line_sums *self) {
    WO_FREE(self->all);
    wo_map_free(&self->positions);
}

static void add_variables(waste_rows *rows, const wo_idle *idle, long bytes) {
    wo_waste_row row = {.device = idle->device,
                        .kind = WO_WASTE_VARIABLE,
                        .bytes = bytes,
                        .name = wo_intern(&wo_output, idle->names)};
    WO_PUSH(*rows, placed(row, idle->code, idle->line));
}

/* A graph may lead through tensors that it does not save. Inside a module that calls others some
 * are sure to be saved, and so to be freed by any backward() that uses the line's graph, unless
 * it retains that. One tensor of each kind counts: the others may be results that were detached. */
static void add_graphs(waste_rows *rows, const wo_breakdown *shares, unsigned device) {
    line_sums lines = {0};
    WO_EACH (share, *shares) {
        const wo_site *site = wo_site_at(share->site);
        bool is_nested = site->module_depth > site->outer_module_depth;
        long unused = WO_LOAD(wo_probe.retained) ? share->unused : share->tracked;
        bool is_activation = share->part == WO_PART_ACTIVATIONS || share->part == WO_PART_OTHER;
        if (!unused || share->idle || !is_activation || (!is_nested && WO_LOAD(wo_probe.backwards)))
            continue;
        line_sum *line = sum_for(&lines, calling_frame(share->site));
        line->bytes += unused / share->count;
        line->largest = WO_MAX(line->largest, share->bytes / share->count);
    }
    for (uint32_t id = 1; lines.all.len && id < wo_site_count(); id++)
        if (WO_LOAD(wo_site_at(id)->freed_in_backward))
            sum_for(&lines, calling_frame(id))->flagged = true;
    WO_EACH (line, lines.all) {
        /* With no graph, an operation would still need its input. */
        wo_waste_row row = {device, WO_WASTE_GRAPH, .bytes = line->bytes - line->largest};
        if (!line->flagged && row.bytes > 0)
            WO_PUSH(*rows, placed(row, line->site->code, line->site->line));
    }
    free_sums(&lines);
}

static void add_gradients(waste_rows *rows, const wo_breakdown *shares, unsigned device,
                          bool may_come) {
    const wo_untrained *untrained = wo_untrained_parameters();
    long there = -untrained->trained_bytes;
    WO_EACH (share, *shares) there += share->part == WO_PART_GRADIENTS ? share->bytes : 0;
    there = WO_MIN(WO_MAX(there, 0), untrained->bytes);
    wo_waste_row row = {device, WO_WASTE_GRADIENTS, .bytes = may_come ? untrained->bytes : there};
    if (device != untrained->device || !row.bytes) return;
    row.to_come = row.bytes - there;
    row.name = wo_intern(&wo_output, untrained->name);
    WO_PUSH(*rows, row);
}

/* Whether the user's own line made it, rather than a module or an optimizer that the line calls. */
static bool is_users_operation(uint32_t id) {
    const wo_site *site = wo_site_at(id);
    return site->module_depth < site->user_depth && !(site->flags & WO_SITE_OPTIMIZER);
}

static void add_reduced(waste_rows *rows, const wo_breakdown *shares, unsigned device) {
    line_sums lines = {0};
    WO_EACH (share, *shares) {
        if (share->part != WO_PART_TEMPORARIES || share->flags & WO_BLOCK_BACKWARD ||
            !is_users_operation(share->site))
            continue;
        line_sum *line = sum_for(&lines, user_frame(share->site));
        line->bytes += share->bytes;
        line->flagged |= WO_LOAD(wo_site_at(share->site)->reduced);
    }
    WO_EACH (line, lines.all) {
        wo_waste_row row = {device, WO_WASTE_REDUCED, .bytes = line->bytes};
        if (line->flagged) WO_PUSH(*rows, placed(row, line->site->code, line->site->line));
    }
    free_sums(&lines);
}

void wo_record_peak_waste(const wo_breakdown *shares, unsigned device) {
    waste_rows found = {0}, *rows = &found;
    long idle[1 << WO_IDLE_BITS] = {0};
    WO_EACH (share, *shares) idle[share->idle] += share->bytes;
    for (unsigned mark = 1; mark < WO_COUNT(idle); mark++)
        if (idle[mark] &&
            wo_idle_at(mark)->since <= WO_LOAD(wo_probe.ledger.devices[device].peak_tick))
            add_variables(rows, wo_idle_at(mark), idle[mark]);
    add_graphs(rows, shares, device);
    add_gradients(rows, shares, device, false);
    add_reduced(rows, shares, device);
    WO_EACH (row, found) WO_PUSH(wo_output.peak_wastes, *row);
    WO_FREE(found);
}

/* The request, and what its line had made just before. */
static wo_waste_row failing_line(const wo_scene *scene, int kind, long since) {
    const wo_block *request = &scene->request;
    const wo_site *site = user_frame(request->site);
    wo_waste_row row = {(int64_t)request->device, kind, .bytes = (long)request->size};
    row.to_come = row.bytes;
    WO_EACH (block, scene->blocks)
        if ((long)block->birth > since && !block->role &&
            line_key(user_frame(block->site)) == line_key(site) &&
            (block->flags & WO_BLOCK_OPTIMIZER) ==
                (kind == WO_WASTE_OPTIMIZER ? WO_BLOCK_OPTIMIZER : 0))
            row.bytes += (long)block->size;
    return placed(row, site->code, site->line);
}

void wo_record_error_waste(const wo_breakdown *shares, const wo_scene *scene,
                           const wo_failure_row *failure, bool will_reduce) {
    waste_rows found = {0}, *rows = &found;
    const wo_block *request = &scene->request;
    wo_idle_list unread = {0};
    wo_find_idle(&unread);
    WO_EACH (idle, unread)
        if (idle->device == request->device) add_variables(rows, idle, idle->bytes);
    WO_FREE(unread);
    if (!failure->trains) add_graphs(rows, shares, request->device);
    add_gradients(rows, shares, request->device, failure->trains && failure->backwards <= 1);
    if (scene->phase == WO_PHASE_OPTIMIZER) {
        wo_waste_row row =
            failing_line(scene, WO_WASTE_OPTIMIZER, WO_LOAD(wo_probe.ledger.backward_tick));
        /* The request may be for state. It is not if temporaries came before it. */
        if (row.bytes > WO_OPTIMIZER_TEMPORARIES * row.to_come) WO_PUSH(*rows, row);
    } else if (scene->phase != WO_PHASE_BACKWARD && is_users_operation(request->site) &&
               (will_reduce || WO_LOAD(wo_site_at(request->site)->reduced))) {
        WO_PUSH(*rows,
                failing_line(scene, WO_WASTE_REDUCED, (long)request->birth - WO_BRIEF_TICKS));
    }
    WO_EACH (row, found) WO_PUSH(wo_output.error_wastes, *row);
    WO_FREE(found);
}
