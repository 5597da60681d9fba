#include "probe/tracking/owners.h"

#include "base/vec.h"
#include "probe/compat/cpython/names.h"
#include "probe/compat/torch/code.h"

typedef WO_VEC(char *) texts;

static texts package_marks, library_paths, own_paths;

static void copy_list(texts *copy, PyObject *list) {
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(list); i++) {
        char *text = WO_NEW(char, WO_PATH_SIZE);
        WO_PUSH(*copy, wo_utf8(PyList_GET_ITEM(list, i), text, WO_PATH_SIZE));
    }
}

void wo_owners_start(const wo_owners *owners) {
    copy_list(&package_marks, owners->package_marks);
    copy_list(&library_paths, owners->library_paths);
    copy_list(&own_paths, owners->own_paths);
}

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static bool starts_with_any(const char *text, const texts *starts) {
    WO_EACH (start, *starts)
        if (starts_with(text, *start)) return true;
    return false;
}

const char *wo_within_packages(const char *path) {
    const char *inner = NULL;
    WO_EACH (mark, package_marks)
        for (const char *found; (found = strstr(inner ? inner : path, *mark));)
            inner = found + strlen(*mark);
    return inner;
}

bool wo_is_user_file(const char *path) {
    if (path[0] == '<') return starts_with(path, "<ipython-input") || starts_with(path, "<stdin");
    if (starts_with_any(path, &own_paths)) return true;
    return path[0] && !wo_within_packages(path) && !wo_is_compiled_file(path) &&
           !starts_with_any(path, &library_paths);
}

bool wo_is_third_party_file(const char *path) {
    const char *inner = wo_within_packages(path);
    return inner && !wo_is_user_file(path) && !wo_is_torch_package(inner) &&
           !starts_with(inner, "whyoom/");
}

const char *wo_own_path(size_t index) { return index < own_paths.len ? own_paths.at[index] : NULL; }
