#include "engine/library.h"

static const wo_library_row *package_of(const wo_recorded *process, const char *file) {
    WO_EACH (package, process->recording.libraries) {
        const char *path = wo_text_of(process, package->path);
        if (file && path && strncmp(file, path, strlen(path)) == 0) return package;
    }
    return NULL;
}

static wo_library_line line_at(const wo_recorded *process, wo_place place, bool keeps) {
    return (wo_library_line){place, package_of(process, place.file), keeps};
}

/* To whoever reads the source, it is the caller's line that assigns. */
static bool only_assigns(wo_place place) {
    return wo_same_text(place.function, "__setattr__") ||
           wo_same_text(place.function, "__setitem__");
}

/* PyTorch and the standard library do as they are told, so this is the innermost frame of any other
 * package. An optimizer makes state for what it was given, whoever wraps its step. */
static const wo_site_row *third_party_frame(const wo_recorded *process, const wo_site_row *site) {
    if (site->flags & WO_SITE_OPTIMIZER) return NULL;
    for (; site && !(site->flags & WO_SITE_USER); site = wo_caller(process, site)) {
        wo_place place = wo_site_place(process, site);
        const wo_library_row *package = package_of(process, place.file);
        if (package && package->owner == WO_LIBRARY_THIRD_PARTY && !only_assigns(place))
            return site;
    }
    return NULL;
}

static bool rests_on(const wo_finding *finding, const char *evidence) {
    return wo_same_text(finding->evidence, evidence);
}

wo_library_line wo_library_line_of(const wo_finding *finding) {
    const wo_recorded *process = finding->process;
    const wo_holder_row *holder = finding->holder;
    /* A cache is filled as its function returns, which is in the caller's line. */
    if (holder && holder->library_line &&
        (rests_on(finding, "made") || rests_on(finding, "cycle") ||
         (rests_on(finding, "watched") && holder->flags & WO_HOLDER_LIBRARY_CACHE)))
        return line_at(process,
                       (wo_place){wo_text_of(process, holder->library_file),
                                  wo_text_of(process, holder->library_function),
                                  holder->library_line},
                       true);
    const wo_site_row *site = wo_outside_kernel(process, finding->blame_site);
    if (!site || site->flags & WO_SITE_USER ||
        !wo_same_place(finding->blame, wo_site_place(process, wo_user_site(process, site))))
        return (wo_library_line){0};
    /* A library that only made a value may have handed it to whoever keeps it. */
    bool watched = rests_on(finding, "watched");
    const wo_site_row *keeper = third_party_frame(process, site);
    if (keeper)
        return line_at(process, wo_site_place(process, keeper),
                       watched || finding->kind == WO_NATIVE_LEAK);
    wo_library_line inner = line_at(process, wo_site_place(process, site), false);
    if (wo_same_text(inner.place.function, "__setattr__")) return (wo_library_line){0};
    /* One of PyTorch's own globals, and no object that the program made. */
    inner.keeps =
        watched && inner.package && holder && holder->flags & WO_HOLDER_LIBRARY && !holder->scope;
    return inner;
}
