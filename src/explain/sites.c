#include "explain/sites.h"

static char *copy(const char *text) {
    size_t size = strlen(text) + 1;
    return memcpy(wo_alloc(size, 1), text, size);
}

static bool is_native(const char *file, int64_t line) {
    static const char *const endings[] = {".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp", ".S"};
    const char *ending = strrchr(file, '.');
    for (size_t i = 0; ending && i < WO_COUNT(endings); i++)
        if (!strcmp(ending, endings[i])) return true;
    return line <= 0 || !strcmp(file, "??");
}

static wo_code_kind kind_of(const char *file, const char *function, int64_t line, bool installed) {
    if (is_native(file, line))
        return strstr(function, "autograd::Engine::") ? WO_CODE_AUTOGRAD : WO_CODE_NATIVE;
    return installed ? WO_CODE_LIBRARY : WO_CODE_USER;
}

uint32_t wo_sites_add_frame(wo_sites *sites, const char *file, const char *function, int64_t line,
                            bool installed) {
    uint64_t key = wo_hash_bytes((uint64_t)line, function, strlen(function));
    uint64_t *number = wo_map_slot(&sites->frame_numbers, wo_hash_bytes(key, file, strlen(file)));
    if (!*number) {
        wo_site_frame frame = {copy(file), copy(function), line,
                               kind_of(file, function, line, installed)};
        WO_PUSH(sites->frames, frame);
        *number = sites->frames.len;
    }
    return (uint32_t)*number;
}

static wo_alloc_site choose(const wo_sites *sites, const uint32_t *frames, size_t count) {
    wo_code_kind best = WO_CODE_NATIVE;
    for (size_t i = 0; i < count; i++) best = WO_MAX(best, sites->frames.at[frames[i] - 1].kind);
    wo_alloc_site site = {.backward = best == WO_CODE_AUTOGRAD};
    for (size_t i = 0; best >= WO_CODE_LIBRARY && i < count && !site.caller; i++)
        if (sites->frames.at[frames[i] - 1].kind == best)
            *(site.frame ? &site.caller : &site.frame) = frames[i];
    return site;
}

uint32_t wo_sites_add_stack(wo_sites *sites, const uint32_t *frames, size_t count) {
    wo_alloc_site site = choose(sites, frames, count);
    uint64_t key = (uint64_t)site.frame << 32 | (site.backward ? 1 : site.caller);
    if (!key) return 0;
    uint64_t *number = wo_map_slot(&sites->site_numbers, key);
    if (!*number) {
        WO_PUSH(sites->sites, site);
        *number = sites->sites.len;
    }
    return (uint32_t)*number;
}

void wo_sites_free(wo_sites *sites) {
    WO_EACH (frame, sites->frames) {
        free(frame->file);
        free(frame->function);
    }
    WO_FREE(sites->frames);
    WO_FREE(sites->sites);
    wo_map_free(&sites->frame_numbers);
    wo_map_free(&sites->site_numbers);
}
