#include "probe/tracking/sites.h"

#include "probe/output/library_lines.h"

#include <dirent.h>

#include "probe/compat/cpython/names.h"
#include "probe/output/packages.h"
#include "probe/output/recording_state.h"
#include "probe/output/sources.h"

enum { LARGEST_LISTING = 16 << 20, QUOTED_FRAMES = 3 };

typedef struct {
    char folder[WO_PATH_SIZE]; /* that packages are installed in */
    const char *file;          /* within that */
    char module[WO_NAME_SIZE]; /* the top one */
} search;

static bool lists(const search *self, const char *info, const char *listing, const char *entry,
                  char ending) {
    wo_buffer path = {0}, text = {0}, line = {0};
    wo_buffer_print(&path, "%s%s/%s", self->folder, info, listing);
    wo_buffer_print(&line, "\n%s%c", entry, ending);
    wo_buffer_print(&text, "\n");
    bool found = wo_buffer_load(&text, path.at, LARGEST_LISTING) && strstr(text.at, line.at);
    wo_buffer_free(&path);
    wo_buffer_free(&text);
    wo_buffer_free(&line);
    return found;
}

static bool is_named_alike(const search *self, const char *info) {
    size_t length = strlen(self->module);
    return strncasecmp(info, self->module, length) == 0 && info[length] == '-';
}

static bool has_the_file(const search *self, const char *info) {
    return strstr(info, ".dist-info") ? lists(self, info, "RECORD", self->file, ',')
                                      : lists(self, info, "top_level.txt", self->module, '\n');
}

static bool find_distribution(const search *self, wo_library_row *row,
                              bool (*matches)(const search *, const char *)) {
    DIR *folder = opendir(self->folder);
    bool found = false;
    while (folder && !found) {
        const struct dirent *entry = readdir(folder);
        if (!entry) break;
        char name[WO_NAME_SIZE];
        const char *version = wo_read_package_name(entry->d_name, name);
        found = version && matches(self, entry->d_name);
        if (!found) continue;
        for (char *gap = name; (gap = strchr(gap, '_'));) *gap = '-';
        row->name = wo_intern(&wo_output, name);
        row->version = wo_intern(&wo_output, version);
    }
    if (folder) closedir(folder);
    return found;
}

static bool is_listed(const char *file) {
    WO_EACH (row, wo_output.libraries) {
        const char *path = wo_string(&wo_output, row->path);
        if (strncmp(file, path, strlen(path)) == 0) return true;
    }
    return false;
}

static void add_package(const char *file) {
    search self = {.file = file ? wo_within_packages(file) : NULL};
    if (!self.file || !*self.file || is_listed(file)) return;
    char path[WO_PATH_SIZE];
    int start = (int)(self.file - file);
    snprintf(path, sizeof path, "%.*s", start + (int)strcspn(self.file, "/") + 1, file);
    snprintf(self.folder, sizeof self.folder, "%.*s", start, file);
    snprintf(self.module, sizeof self.module, "%.*s", (int)strcspn(self.file, "/."), self.file);
    wo_library_row row = {.path = wo_intern(&wo_output, path),
                          .owner = wo_is_third_party_file(file) ? WO_LIBRARY_THIRD_PARTY
                                                                : WO_LIBRARY_PLATFORM};
    if (!find_distribution(&self, &row, is_named_alike) &&
        !find_distribution(&self, &row, has_the_file))
        row.name = wo_intern(&wo_output, self.module);
    WO_PUSH(wo_output.libraries, row);
}

/* The frames inside the user's innermost. */
static void cite_stack(int64_t id) {
    if (id >= wo_site_count()) return;
    int quoted = 0;
    for (const wo_site *site = wo_site_at((uint32_t)id);
         site->depth > site->user_depth && quoted < QUOTED_FRAMES;
         site = wo_site_at(site->parent)) {
        const char *file = wo_code_at(site->code)->file;
        add_package(file);
        if (!wo_is_third_party_file(file)) continue;
        wo_cite(wo_intern(&wo_output, file), site->line, false);
        quoted++;
    }
}

void wo_cite_libraries(void) {
    const char *own;
    for (size_t i = 0; (own = wo_own_path(i)); i++)
        if (!is_listed(own))
            WO_PUSH(wo_output.libraries,
                    (wo_library_row){.path = wo_intern(&wo_output, own), .owner = WO_LIBRARY_OWN});
    WO_EACH (oom, wo_output.ooms) cite_stack(oom->site);
    WO_EACH (holder, wo_output.holders) {
        cite_stack(holder->watched_site);
        cite_stack(holder->made_site);
        if (!holder->library_file) continue;
        char file[WO_PATH_SIZE];
        snprintf(file, sizeof file, "%s", wo_string(&wo_output, holder->library_file));
        add_package(file);
        wo_cite(holder->library_file, holder->library_line, false);
    }
}
