/* The text of paths. Each `char *path` has room for PATH_MAX bytes. */
#ifndef WO_PATHS_H
#define WO_PATHS_H

#include <limits.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

static inline void wo_copy_path(char *path, const char *from) {
    size_t size = strnlen(from, PATH_MAX - 1);
    memmove(path, from, size);
    path[size] = 0;
}

/* `path` may be `folder`. False if it would be too long. */
static inline bool wo_join(char *path, const char *folder, const char *name) {
    size_t size = strlen(folder), more = strlen(name);
    if (size + more + 2 > PATH_MAX) return false;
    wo_copy_path(path, folder);
    if (more && size && path[size - 1] != '/') path[size++] = '/';
    memcpy(path + size, name, more + 1);
    return true;
}

/* Cuts an absolute path to its parent's. */
static inline void wo_go_up(char *path) {
    char *slash = strrchr(path, '/');
    if (slash) slash[slash == path] = 0;
}

static inline bool wo_is_within(const char *path, const char *folder) {
    size_t size = strlen(folder);
    return !strncmp(path, folder, size) && (!path[size] || path[size] == '/');
}

static inline bool wo_is_dots(const char *name) {
    return !strcmp(name, ".") || !strcmp(name, "..");
}

/* Copies the first name of a relative path. Returns what follows, or NULL if it is too long. */
static inline const char *wo_first_name(const char *words, char name[NAME_MAX + 1]) {
    size_t size = strcspn(words, "/");
    if (size > NAME_MAX) return NULL;
    memcpy(name, words, size);
    name[size] = 0;
    return words + size + strspn(words + size, "/");
}

static inline bool wo_read_link(const char *link, char *path) {
    ssize_t size = readlink(link, path, PATH_MAX - 1);
    path[size < 0 ? 0 : size] = 0;
    return size >= 0;
}

#endif
