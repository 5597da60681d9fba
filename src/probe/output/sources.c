#include "probe/compat/cpython/names.h"

#include "probe/output/sources.h"

#include "probe/compat/cpython/stdlib_objects.h"
#include "probe/output/recording_state.h"

enum { CONTEXT = 3, LONGEST_LINE = 400, LARGEST_FILE = 4 << 20, MOST_KEPT = 2 << 20 };

static wo_map cited;
/* The user's files as they were first seen: they may be edited while a job runs. */
static wo_map kept;
static size_t kept_bytes;

/* A notebook's cells are no files, but Python keeps their lines for tracebacks. */
static bool load_cell(wo_buffer *text, const char *name) {
    PyObject *lines = wo_cached_lines(name);
    if (!lines) return false;
    for (Py_ssize_t i = 0; PyList_Check(lines) && i < PyList_GET_SIZE(lines); i++) {
        char line[LONGEST_LINE];
        wo_utf8(PyList_GET_ITEM(lines, i), line, sizeof line);
        wo_buffer_print(text, "%.*s\n", (int)strcspn(line, "\r\n"), line);
    }
    return true;
}

static void copy_lines(const char *source, wo_text file, int64_t first, int64_t last) {
    if (strncmp(source, "\xef\xbb\xbf", 3) == 0) source += 3;
    for (int64_t number = 1; *source && number <= last; number++) {
        size_t length = strcspn(source, "\r\n");
        if (number >= first &&
            !(*wo_map_slot(&cited, wo_hash_pair((uint64_t)file, (uint64_t)number)))++) {
            char line[LONGEST_LINE];
            snprintf(line, sizeof line, "%.*s", (int)length, source);
            wo_text text = wo_intern(&wo_output, line);
            WO_PUSH(wo_output.lines, (wo_line_row){file, number, text});
        }
        source += length;
        source += *source ? 1 + (strncmp(source, "\r\n", 2) == 0) : 0;
    }
}

void wo_cite(wo_text file, int64_t line, bool user) {
    if (!file || line < 1 ||
        (*wo_map_slot(&cited, wo_hash_pair((uint64_t)file, -(uint64_t)line)))++)
        return;
    wo_buffer text = {0};
    const char *source = (const char *)(uintptr_t)wo_map_get(&kept, (uint64_t)file);
    if (!source) {
        const char *name = wo_string(&wo_output, file);
        if (!wo_buffer_load(&text, name, LARGEST_FILE) && !text.len) load_cell(&text, name);
        source = wo_buffer_text(&text);
    }
    copy_lines(source, file, line - (user ? CONTEXT : 0), line + (user ? CONTEXT : 0));
    if (user && text.len && kept_bytes + text.cap <= MOST_KEPT) {
        kept_bytes += text.cap;
        *wo_map_slot(&kept, (uint64_t)file) = (uintptr_t)text.at;
    } else {
        wo_buffer_free(&text);
    }
}

void wo_sources_clear(void) {
    for (size_t i = 0; i < kept.cap; i++) free((void *)(uintptr_t)kept.entries[i].value);
    wo_map_free(&kept);
    wo_map_free(&cited);
    kept_bytes = 0;
}
