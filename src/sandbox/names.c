#include "sandbox/names.h"

#include <errno.h>
#include <fcntl.h>
#include <time.h>

#include "sandbox/listing.h"
#include "sandbox/paths.h"

static int outcome(int result) { return result ? -errno : 0; }

static bool is_directory(const wo_place *place) {
    return place->exists && S_ISDIR(place->status.st_mode);
}

static int check_parent(const wo_place *place) {
    wo_place parent = {0};
    wo_copy_path(parent.path, place->path);
    wo_go_up(parent.path);
    int error = wo_locate(&parent);
    if (!error) error = outcome(access(parent.real, W_OK | X_OK));
    uid_t user = geteuid();
    bool guarded = place->exists && (parent.status.st_mode & S_ISVTX) && user &&
                   user != parent.status.st_uid && user != place->status.st_uid;
    return !error && guarded ? -EPERM : error;
}

/* Python looks for new modules only in a directory whose time has changed. */
static wo_node *changing(const wo_place *place) {
    wo_node *node = wo_touch(place->path);
    if (node->parent) clock_gettime(CLOCK_REALTIME, &node->parent->changed);
    return node;
}

/* A cache may be the first thing in a directory that only the overlay has. */
static void make_real_parents(const char *real) {
    char parent[PATH_MAX];
    wo_copy_path(parent, real);
    wo_go_up(parent);
    if (wo_owner_of(parent) != WO_USERS) return;
    for (const char *end = real; (end = strchr(end + 1, '/'));) {
        snprintf(parent, sizeof parent, "%.*s", (int)(end - real), real);
        mkdir(parent, ACCESSPERMS);
    }
}

int wo_make_room(wo_place *place) {
    if (place->exists) return -EEXIST;
    if (place->owner != WO_USERS) {
        make_real_parents(place->real);
        return 0;
    }
    int error = check_parent(place);
    if (error) return error;
    wo_node *node = place->node = changing(place);
    wo_forget_contents(node);
    node->filled = place->diverted = true;
    wo_copy_path(place->real, node->slot);
    return 0;
}

static bool is_in_overlay(const wo_place *place) { return wo_owner_of(place->path) == WO_USERS; }

int wo_remove(const wo_place *place, bool directory) {
    if (!place->exists) return -ENOENT;
    if (place->dots) return directory ? -EINVAL : -EISDIR;
    if (place->slash && !is_directory(place)) return -ENOTDIR;
    if (!is_in_overlay(place))
        return outcome(unlinkat(AT_FDCWD, place->real, directory ? AT_REMOVEDIR : 0));
    int error = check_parent(place);
    if (error) return error;
    if (directory != is_directory(place)) return directory ? -ENOTDIR : -EISDIR;
    if (directory && !wo_is_empty(wo_touch(place->path))) return -ENOTEMPTY;
    wo_node *node = changing(place);
    if (remove(node->slot) != 0 && errno != ENOENT) return -errno;
    wo_forget_contents(node);
    return 0;
}

static int check_names(const wo_place *from, const wo_place *to, unsigned flags) {
    bool exchange = flags == RENAME_EXCHANGE;
    if (flags && !exchange && flags != RENAME_NOREPLACE) return -EINVAL;
    if (from->dots || to->dots) return -EBUSY;
    if (!from->exists || (exchange && !to->exists)) return -ENOENT;
    if (to->exists && flags == RENAME_NOREPLACE) return -EEXIST;
    if (from->slash && !is_directory(from)) return -ENOTDIR;
    if (to->slash && !is_directory(exchange ? to : from)) return -ENOTDIR;
    if (!strcmp(from->path, to->path)) return 0;
    if (wo_is_within(to->path, from->path)) return -EINVAL;
    if (wo_is_within(from->path, to->path)) return exchange ? -EINVAL : -ENOTEMPTY;
    return 0;
}

static int check_replacement(const wo_place *from, const wo_place *to) {
    if (is_directory(from) != is_directory(to)) return is_directory(to) ? -EISDIR : -ENOTDIR;
    return is_directory(to) && !wo_is_empty(wo_touch(to->path)) ? -ENOTEMPTY : 0;
}

/* One real rename where both are in use, so that a reader never finds the name missing. */
static int move_slot(wo_node *from, wo_node *to, bool exchange) {
    struct stat status;
    bool has_from = !lstat(from->slot, &status), has_to = !lstat(to->slot, &status);
    from->filled = to->filled = true;
    if (has_from)
        return outcome(renameat2(AT_FDCWD, from->slot, AT_FDCWD, to->slot,
                                 exchange && has_to ? RENAME_EXCHANGE : 0));
    if (!has_to) return 0;
    return outcome(exchange ? rename(to->slot, from->slot) : remove(to->slot));
}

/* Only a file that the run made may leave the overlay, as a finished download does. Callers copy
 * the others, as they do between two disks. */
static int rename_out(const wo_place *from, const wo_place *to, unsigned flags) {
    bool leaves = is_in_overlay(from);
    bool may_leave = from->node && !from->node->lower && !is_directory(from);
    if (is_in_overlay(to) || (leaves && (!may_leave || flags == RENAME_EXCHANGE))) return -EXDEV;
    return outcome(renameat2(AT_FDCWD, from->real, AT_FDCWD, to->real, flags));
}

int wo_rename(wo_place *from, wo_place *to, unsigned flags) {
    int error = check_names(from, to, flags);
    if (error) return error;
    if (!is_in_overlay(from) || !is_in_overlay(to)) return rename_out(from, to, flags);
    if (to->exists && from->status.st_dev == to->status.st_dev &&
        from->status.st_ino == to->status.st_ino)
        return 0;
    bool exchange = flags == RENAME_EXCHANGE;
    error = check_parent(from);
    if (!error) error = check_parent(to);
    if (!error && to->exists && !exchange) error = check_replacement(from, to);
    if (error) return error;
    wo_node *source = changing(from), *target = changing(to);
    error = move_slot(source, target, exchange);
    if (error) return error;
    if (!exchange) wo_forget_contents(target);
    wo_exchange_contents(source, target);
    return 0;
}

int wo_link(const wo_place *from, wo_place *to) {
    if (!from->exists) return -ENOENT;
    if (to->exists) return -EEXIST;
    if (to->slash) return -ENOENT;
    if (is_directory(from)) return -EPERM;
    /* A real link to a file of the user's would be a way to write it. */
    if (from->owner == WO_USERS && (from->by_descriptor || !is_in_overlay(to))) return -EXDEV;
    int error = wo_make_room(to);
    if (error) return error;
    if (from->owner == WO_USERS) {
        wo_touch(from->path); /* so that a write by the new name is listed under both */
        to->node->lower = strdup(from->real);
        return to->node->lower ? 0 : -ENOMEM;
    }
    int flags = from->by_descriptor ? AT_SYMLINK_FOLLOW : 0;
    return outcome(linkat(AT_FDCWD, from->real, AT_FDCWD, to->real, flags));
}
