#include "diff/changes.h"

#include "base/json.h"
#include "diff/matching.h"

enum { UNKNOWN = -1, NAME_SIZE = 256 };

typedef struct {
    int64_t before, after; /* or UNKNOWN */
    size_t order;          /* which keeps equal changes in place */
} change;

typedef struct {
    change bytes;
    const wo_line_share *old, *new; /* either may be NULL */
} line_change;

typedef struct {
    change bytes;
    int64_t count;
    const char *name;
    char pattern[NAME_SIZE];
} module_change;

typedef WO_VEC(module_change) module_changes;

/* A change that is unknown comes after those that are known, and before no change. */
static int64_t weight(const change *bytes) {
    if (bytes->before == UNKNOWN || bytes->after == UNKNOWN) return 1;
    return 2 * llabs(bytes->after - bytes->before);
}

/* For any struct that starts with a `change`. */
static int largest_first(const void *left, const void *right) {
    const change *one = left, *other = right;
    int order = WO_ORDER(weight(other), weight(one));
    if (!order) order = WO_ORDER(other->after, one->after);
    return order ? order : WO_ORDER(one->order, other->order);
}

static void write_bytes(wo_buffer *out, const change *bytes) {
    wo_json_maybe(out, "before", bytes->before != UNKNOWN, bytes->before);
    wo_json_maybe(out, "after", bytes->after != UNKNOWN, bytes->after);
}

static int by_place(const void *left, const void *right) {
    const wo_line_share *one = left, *other = right;
    int order = strcmp(one->file, other->file);
    if (!order) order = WO_ORDER(one->line, other->line);
    return order ? order : WO_ORDER(other->bytes, one->bytes);
}

/* A line that made tensors of several parts becomes one share, of its largest part. */
static void merge_parts(wo_shares *side) {
    WO_SORT(side->lines, by_place);
    size_t kept = 0;
    WO_EACH (line, side->lines) {
        wo_line_share *last = kept ? &side->lines.at[kept - 1] : NULL;
        if (last && last->line == line->line && strcmp(last->file, line->file) == 0)
            last->bytes = WO_MIN(last->bytes + line->bytes, WO_LARGEST_SHARE);
        else
            side->lines.at[kept++] = *line;
    }
    side->lines.len = kept;
}

static void write_place(wo_buffer *out, const wo_line_share *line) {
    wo_json_text(out, "file", line->file);
    wo_json_int(out, "line", line->line);
    wo_json_text(out, "function", line->function);
    wo_json_text(out, "source", *line->source ? line->source : NULL);
}

static void write_line(wo_buffer *out, const line_change *line) {
    const wo_line_share *old = line->old, *shown = line->new ? line->new : old;
    wo_json_open(out, NULL, '{');
    write_place(out, shown);
    wo_json_text(out, "part", shown->part);
    write_bytes(out, &line->bytes);
    wo_json_bool(out, "edited",
                 old && *old->code && *shown->code && strcmp(old->code, shown->code) != 0);
    if (old) {
        wo_json_open(out, "was", '{');
        write_place(out, old);
        wo_json_close(out, '}');
    } else {
        wo_json_null(out, "was");
    }
    wo_json_close(out, '}');
}

static void write_lines(wo_buffer *out, wo_shares *before, wo_shares *after) {
    merge_parts(before);
    merge_parts(after);
    wo_match_lines(before, after);
    WO_VEC(line_change) lines = {0};
    int64_t no_old = before->lines_cut ? UNKNOWN : 0, no_new = after->lines_cut ? UNKNOWN : 0;
    size_t order = 0;
    WO_EACH (new, after->lines) {
        change bytes = {new->match ? new->match->bytes : no_old, new->bytes, order++};
        WO_PUSH(lines, (line_change){bytes, new->match, new});
    }
    WO_EACH (old, before->lines)
        if (!old->match) WO_PUSH(lines, (line_change){{old->bytes, no_new, order++}, old, NULL});
    WO_SORT(lines, largest_first);
    wo_json_open(out, "lines", '[');
    WO_EACH (line, lines) write_line(out, line);
    wo_json_close(out, ']');
    WO_FREE(lines);
}

/* "Net.layers.3.mlp" gives "Net.layers.*.mlp". */
static void erase_numbers(const char *name, char *pattern) {
    for (size_t length = 0; *name && length < NAME_SIZE - 1; length++) {
        size_t digits = length && name[-1] == '.' ? strspn(name, "0123456789") : 0;
        bool is_number = digits && (!name[digits] || name[digits] == '.');
        pattern[length] = (char)(is_number ? '*' : *name);
        name += is_number ? digits : 1;
    }
}

/* Repeated blocks that changed alike are one entry. Until all are in, `bytes` are of one. */
static void add_module(module_changes *modules, const char *name, int64_t before, int64_t after) {
    module_change new = {{before, after, modules->len}, 1, name, ""};
    erase_numbers(name, new.pattern);
    WO_EACH (module, *modules) {
        if (module->bytes.before != before || module->bytes.after != after ||
            strcmp(module->pattern, new.pattern) != 0)
            continue;
        module->count++;
        return;
    }
    WO_PUSH(*modules, new);
}

static const wo_module_share *find_module(const wo_shares *side, const char *name) {
    WO_EACH (module, side->modules)
        if (strcmp(module->name, name) == 0) return module;
    return NULL;
}

static int64_t times(int64_t bytes, int64_t count) {
    return bytes == UNKNOWN ? UNKNOWN : WO_MIN(bytes, WO_LARGEST_SHARE / count) * count;
}

static void write_modules(wo_buffer *out, const wo_shares *before, const wo_shares *after) {
    module_changes modules = {0};
    int64_t no_old = before->modules_cut ? UNKNOWN : 0, no_new = after->modules_cut ? UNKNOWN : 0;
    WO_EACH (new, after->modules) {
        const wo_module_share *old = find_module(before, new->name);
        add_module(&modules, new->name, old ? old->bytes : no_old, new->bytes);
    }
    WO_EACH (old, before->modules)
        if (!find_module(after, old->name)) add_module(&modules, old->name, old->bytes, no_new);
    WO_EACH (module, modules) {
        module->bytes.before = times(module->bytes.before, module->count);
        module->bytes.after = times(module->bytes.after, module->count);
    }
    WO_SORT(modules, largest_first);
    wo_json_open(out, "modules", '[');
    WO_EACH (module, modules) {
        wo_json_open(out, NULL, '{');
        wo_json_text(out, "module", module->count > 1 ? module->pattern : module->name);
        wo_json_int(out, "count", module->count);
        write_bytes(out, &module->bytes);
        wo_json_close(out, '}');
    }
    wo_json_close(out, ']');
    WO_FREE(modules);
}

void wo_write_changes(wo_buffer *out, wo_shares *before, wo_shares *after) {
    wo_json_open(out, NULL, '{');
    write_lines(out, before, after);
    write_modules(out, before, after);
    wo_json_close(out, '}');
}
