#include "sandbox/resolve.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>

#include "sandbox/paths.h"

enum { MOST_LINKS = 40 };

bool wo_is_descriptor_link(const wo_place *place) {
    return place->exists && S_ISLNK(place->status.st_mode) && wo_is_within(place->path, "/proc") &&
           isdigit((unsigned char)place->path[sizeof "/proc"]);
}

/* Goes from a link in /proc to what is open, which may have no name any more. */
static int follow_descriptor(wo_place *place, bool shared) {
    char target[PATH_MAX];
    wo_copy_path(place->real, place->path);
    if (!wo_read_link(place->real, target) || stat(place->real, &place->status) != 0) return -errno;
    bool named = place->status.st_nlink && wo_path_of(target, place->path);
    if (S_ISDIR(place->status.st_mode)) {
        place->diverted |= !named || strcmp(target, place->path) != 0;
        return named ? wo_locate(place) : -ENOENT;
    }
    if (!named) *place->path = 0;
    place->node = NULL;
    place->exists = place->by_descriptor = true;
    place->owner =
        shared || *target != '/' || !place->status.st_nlink ? WO_SHARED : wo_owner_of(target);
    wo_prefer_copy(place);
    return 0;
}

static int start(pid_t thread, int folder, const char *words, wo_place *place) {
    if (*words == '/') {
        wo_copy_path(place->path, "/");
        return wo_locate(place);
    }
    if (folder == AT_FDCWD)
        snprintf(place->path, PATH_MAX, "/proc/%d/cwd", thread);
    else
        snprintf(place->path, PATH_MAX, "/proc/%d/fd/%d", thread, folder);
    int error = follow_descriptor(place, false);
    return error == -ENOENT && !place->diverted ? -EBADF : error;
}

static int step(pid_t thread, const char *name, wo_place *place) {
    if (!place->exists) return -ENOENT;
    if (!S_ISDIR(place->status.st_mode)) return -ENOTDIR;
    /* A slot is not inside its directory, so the kernel will not check this. */
    if (place->diverted && faccessat(AT_FDCWD, place->real, X_OK, 0) != 0) return -errno;
    place->dots = wo_is_dots(name);
    if (!strcmp(name, ".."))
        wo_go_up(place->path);
    else if (!place->dots && !wo_join(place->path, place->path, name))
        return -ENAMETOOLONG;
    if (!strcmp(place->path, "/proc/self") || !strcmp(place->path, "/proc/thread-self"))
        snprintf(place->path, PATH_MAX, "/proc/%d", thread);
    return wo_locate(place);
}

/* Puts the link's text before the `rest` of the words, and goes to where that text starts. */
static int follow_link(wo_place *place, char *words, const char *rest) {
    char target[PATH_MAX];
    if (!wo_read_link(place->real, target)) return -errno;
    if (!wo_join(target, target, rest)) return -ENAMETOOLONG;
    wo_copy_path(words, target);
    if (*words == '/')
        wo_copy_path(place->path, "/");
    else
        wo_go_up(place->path);
    return wo_locate(place);
}

int wo_resolve(pid_t thread, int folder, const char *words, int how, wo_place *place) {
    place->exists = place->diverted = place->by_descriptor = place->slash = place->dots = false;
    char name[NAME_MAX + 1], expanded[PATH_MAX];
    int links = 0;
    int error = start(thread, folder, words, place);
    while (!error && *(words += strspn(words, "/"))) {
        words = wo_first_name(words, name);
        if (!words) return -ENAMETOOLONG;
        place->slash |= !*words && words[-1] == '/';
        error = step(thread, name, place);
        bool follow = *words || (how & WO_FOLLOW) || (place->slash && !(how & WO_NAME));
        if (error || !follow || !place->exists || !S_ISLNK(place->status.st_mode)) continue;
        if (++links > MOST_LINKS) return -ELOOP;
        if (wo_is_descriptor_link(place)) {
            error =
                follow_descriptor(place, (how & WO_REOPEN) && (place->status.st_mode & S_IWUSR));
        } else {
            error = follow_link(place, expanded, words);
            words = expanded;
        }
    }
    if (error || (how & WO_NAME)) return error;
    return place->slash && place->exists && !S_ISDIR(place->status.st_mode) ? -ENOTDIR : 0;
}
