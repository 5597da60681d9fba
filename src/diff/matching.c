/* Code that stands once in each run is matched first, wherever it is. Those matches tell which file
 * became which, and how far its lines have moved. The rest are aligned in order within a file. */
#include "diff/matching.h"

#include "analysis/thresholds.h"

typedef WO_VEC(wo_line_share *) line_list;

enum { SAME_FILE = 1, SAME_FUNCTION = 2 };

static bool same(const char *one, const char *other) { return strcmp(one, other) == 0; }

static void join(wo_line_share *one, wo_line_share *other) {
    one->match = other;
    other->match = one;
}

static bool is_copy(const wo_line_share *one, const wo_line_share *other, int needs) {
    return same(one->code, other->code) && (!(needs & SAME_FILE) || same(one->file, other->file)) &&
           (!(needs & SAME_FUNCTION) || same(one->function, other->function));
}

static wo_line_share *only_copy(const wo_shares *side, const wo_line_share *line, int needs) {
    wo_line_share *found = NULL;
    WO_EACH (other, side->lines) {
        if (other->match || !is_copy(line, other, needs)) continue;
        if (found) return NULL;
        found = other;
    }
    return found;
}

static void match_unique(const wo_shares *before, const wo_shares *after, int needs) {
    WO_EACH (line, before->lines) {
        if (line->match || !*line->code || !only_copy(before, line, needs)) continue;
        wo_line_share *copy = only_copy(after, line, needs);
        if (copy) join(line, copy);
    }
}

/* From 0 to 1: the share of their pairs of letters that two texts have in common. */
static double likeness(const char *one, const char *other) {
    enum { PAIRS = 1024 };
    int counts[PAIRS] = {0}, common = 0, all = 0;
    for (; *one; one++, all++) counts[((uint8_t)one[0] * 37 + (uint8_t)one[1]) % PAIRS]++;
    for (; *other; other++, all++)
        common += counts[((uint8_t)other[0] * 37 + (uint8_t)other[1]) % PAIRS]-- > 0;
    return all ? 2.0 * common / all : 0;
}

/* Where the line would be now, had it moved like the nearest one of its file that is matched. */
static int64_t expected_line(const wo_shares *before, const wo_line_share *line, const char *file) {
    const wo_line_share *nearest = NULL;
    WO_EACH (other, before->lines)
        if (other->match && same(other->file, line->file) && same(other->match->file, file) &&
            (!nearest || llabs(other->line - line->line) < llabs(nearest->line - line->line)))
            nearest = other;
    return line->line + (nearest ? nearest->match->line - nearest->line : 0);
}

/* 0 if they are not one line. Being near the expected place only breaks ties. */
static double merit(const wo_line_share *old, const wo_line_share *new, int64_t expected) {
    double nearness = 0.1 / (1 + (double)llabs(new->line - expected));
    if (*old->code && same(old->code, new->code)) return 2 + nearness;
    if (!same(old->function, new->function)) return 0;
    /* A library's source is not always recorded. */
    if (!*old->code || !*new->code)
        return nearness + (same(old->part, new->part) ? 0.2 : 0) +
               (old->bytes == new->bytes ? 0.2 : 0);
    double alike = likeness(old->code, new->code);
    double least = new->line == expected ? WO_EDITED_IN_PLACE_LIKENESS : WO_EDITED_LINE_LIKENESS;
    return alike >= least ? alike + nearness : 0;
}

static line_list unmatched_in(const wo_shares *side, const char *file) {
    line_list lines = {0};
    WO_EACH (line, side->lines)
        if (!line->match && same(line->file, file)) WO_PUSH(lines, line);
    return lines;
}

/* The matches of most merit that keep the lines' order. */
static void align(const wo_shares *before, const char *old_file, const wo_shares *after,
                  const char *new_file) {
    line_list old = unmatched_in(before, old_file), new = unmatched_in(after, new_file);
    size_t width = new.len + 1;
    double *best = WO_NEW(double, (old.len + 1) * width); /* for the lines from i and j on */
    for (size_t i = old.len; i--;) {
        int64_t expected = expected_line(before, old.at[i], new_file);
        for (size_t j = new.len; j--;) {
            double *cell = &best[i * width + j];
            double joined = merit(old.at[i], new.at[j], expected) + cell[width + 1];
            *cell = WO_MAX(joined, WO_MAX(cell[1], cell[width]));
        }
    }
    for (size_t i = 0, j = 0; i < old.len && j < new.len;) {
        const double *cell = &best[i * width + j];
        if (*cell == cell[1])
            j++;
        else if (*cell == cell[width])
            i++;
        else
            join(old.at[i++], new.at[j++]);
    }
    free(best);
    WO_FREE(old);
    WO_FREE(new);
}

static bool has_file(const wo_shares *side, const char *file) {
    WO_EACH (line, side->lines)
        if (same(line->file, file)) return true;
    return false;
}

static bool starts_a_file(const wo_shares *side, const wo_line_share *line) {
    return line == side->lines.at || !same(line[-1].file, line->file);
}

static const char *base_name(const char *file) {
    const char *slash = strrchr(file, '/');
    return slash ? slash + 1 : file;
}

/* How much speaks for one file's having become the other. */
static double kinship(const wo_shares *before, const char *old_file, const wo_shares *after,
                      const char *new_file) {
    double kin = same(base_name(old_file), base_name(new_file)) ? 1 : 0;
    WO_EACH (old, before->lines) {
        if (!same(old->file, old_file)) continue;
        double most = 0;
        WO_EACH (new, after->lines)
            if (same(new->file, new_file) && same(old->function, new->function))
                most = WO_MAX(most, likeness(old->code, new->code));
        if (most >= WO_EDITED_LINE_LIKENESS) kin += most;
    }
    return kin;
}

/* The file itself, or else the likeliest of those that are new. NULL if there is none. */
static const char *successor(const wo_shares *before, const char *file, const wo_shares *after) {
    if (has_file(after, file)) return file;
    const char *best = NULL;
    double most = 0;
    WO_EACH (line, after->lines) {
        if (!starts_a_file(after, line) || has_file(before, line->file)) continue;
        double kin = kinship(before, file, after, line->file);
        if (kin <= most) continue;
        most = kin;
        best = line->file;
    }
    return best;
}

void wo_match_lines(wo_shares *before, wo_shares *after) {
    match_unique(before, after, SAME_FILE | SAME_FUNCTION);
    match_unique(before, after, SAME_FILE);
    match_unique(before, after, SAME_FUNCTION);
    WO_EACH (line, before->lines) {
        const char *file =
            starts_a_file(before, line) ? successor(before, line->file, after) : NULL;
        if (file) align(before, line->file, after, file);
    }
    match_unique(before, after, 0);
}
