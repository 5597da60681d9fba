#include "probe/compat/cpython/names.h"

#include "probe/output/packages.h"

#include <ctype.h>
#include <dirent.h>

#include "probe/output/recording_state.h"

enum { MOST_PACKAGES = 2000 };

static bool is_listed(wo_text name) {
    WO_EACH (package, wo_output.packages)
        if (package->name == name) return true;
    return false;
}

const char *wo_read_package_name(const char *entry, char *name) {
    snprintf(name, WO_NAME_SIZE, "%s", entry);
    char *suffix = strrchr(name, '.'), *version = strchr(name, '-');
    if (!suffix || !version || version > suffix) return NULL;
    if (strcmp(suffix, ".dist-info") != 0 && strcmp(suffix, ".egg-info") != 0) return NULL;
    *suffix = *version++ = 0;
    version[strcspn(version, "-")] = 0;
    for (char *letter = name; *letter; letter++)
        *letter = (char)(*letter == '.' ? '_' : tolower((unsigned char)*letter));
    return *name && *version ? version : NULL;
}

/* The first of a name hides the others. */
static void add_package(const char *entry) {
    char name[WO_NAME_SIZE];
    const char *version = wo_read_package_name(entry, name);
    wo_text text = version ? wo_intern(&wo_output, name) : 0;
    if (text && !is_listed(text))
        WO_PUSH(wo_output.packages, (wo_package_row){text, wo_intern(&wo_output, version), 0});
}

static void add_folder(const char *path) {
    DIR *folder = opendir(*path ? path : ".");
    if (!folder) return;
    while (wo_output.packages.len < MOST_PACKAGES) {
        const struct dirent *entry = readdir(folder);
        if (!entry) break;
        add_package(entry->d_name);
    }
    closedir(folder);
}

void wo_list_packages(void) {
    /* The folders are read again only if `sys.path` is another, or the recording is new. */
    static uint64_t listed;
    PyObject *folders = wo_module_item("sys", "path");
    if (wo_output_process()->worker || !folders || !PyList_Check(folders)) return;
    char path[WO_PATH_SIZE];
    uint64_t present = (uint64_t)wo_output_process()->started_ms;
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(folders); i++) {
        wo_utf8(PyList_GET_ITEM(folders, i), path, sizeof path);
        present = wo_hash_bytes(present, path, strlen(path));
    }
    if (present != listed) {
        listed = present;
        wo_output.packages.len = 0;
        for (Py_ssize_t i = 0; i < PyList_GET_SIZE(folders); i++)
            add_folder(wo_utf8(PyList_GET_ITEM(folders, i), path, sizeof path));
    }
    PyObject *modules = wo_module_item("sys", "modules");
    WO_EACH (package, wo_output.packages)
        package->imported |= wo_dict_item(modules, wo_string(&wo_output, package->name)) != NULL;
}
