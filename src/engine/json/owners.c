#include "engine/json/owners.h"

#include "engine/blame.h"
#include "engine/json/common.h"
#include "engine/library.h"

void wo_write_library(wo_buffer *out, const wo_finding *finding) {
    const wo_recorded *process = finding->process;
    wo_library_line library = wo_library_line_of(finding);
    if (!library.place.file) {
        wo_json_null(out, "library");
        return;
    }
    wo_library_row package = library.package ? *library.package : (wo_library_row){0};
    wo_json_open(out, "library", '{');
    wo_json_text(out, "name", wo_text_of(process, package.name));
    wo_json_text(out, "version", wo_text_of(process, package.version));
    wo_write_place_keys(out, process, library.place);
    wo_json_bool(out, "keeps", library.keeps);
    wo_json_close(out, '}');
}

void wo_write_own_paths(wo_buffer *out, const wo_recorded *processes, size_t count) {
    wo_map written = {0};
    wo_json_open(out, "own_paths", '[');
    for (const wo_recorded *process = processes; process < processes + count; process++)
        WO_EACH (library, process->recording.libraries) {
            const char *path = wo_text_of(process, library->path);
            if (library->owner == WO_LIBRARY_OWN && path &&
                !(*wo_map_slot(&written, wo_hash_bytes(0, path, strlen(path))))++)
                wo_json_text(out, NULL, path);
        }
    wo_json_close(out, ']');
    wo_map_free(&written);
}

static const char *type_name(int64_t type) {
    static const char *const names[] = {NULL,    "other", "plain", "scalar", "tensor",
                                        "array", "tuple", "list",  "dict",   "exception"};
    return (uint64_t)type < WO_COUNT(names) ? names[type] : NULL;
}

void wo_write_types(wo_buffer *out, const wo_recorded *process, const wo_holder_row *holder) {
    const wo_site_row *site = wo_user_site(process, wo_watched_site(process, holder));
    wo_json_text(out, "type", type_name(holder->type));
    wo_write_place(out, "changed_at", process, wo_site_place(process, site));
    wo_json_open(out, "operands", '[');
    WO_EACH (operand, process->recording.operands) {
        const char *name = wo_text_of(process, operand->name);
        if (!site || operand->site != site->id || !name) continue;
        wo_json_open(out, NULL, '{');
        wo_json_text(out, "name", name);
        wo_json_text(out, "type", type_name(operand->type) ? type_name(operand->type) : "mixed");
        wo_json_close(out, '}');
    }
    wo_json_close(out, ']');
}
