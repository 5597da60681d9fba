#include "sandbox/handlers.h"

#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "sandbox/copies.h"
#include "sandbox/listing.h"
#include "sandbox/names.h"
#include "sandbox/paths.h"
#include "sandbox/resolve.h"

#define ARGUMENT(position) (call->arguments[position])

static int flags_of(const wo_call *call, const wo_rule *rule) {
    return rule->implied | (rule->flags ? (int)ARGUMENT(rule->flags) : 0);
}

static int following(int flags) { return flags & AT_SYMLINK_NOFOLLOW ? 0 : WO_FOLLOW; }

static int find_at(const wo_call *call, int folder, int path, bool may_be_empty, int how,
                   wo_place *place) {
    char words[PATH_MAX];
    *words = 0;
    place->diverted = false;
    bool given = path && (ARGUMENT(path) || !may_be_empty);
    int error = given ? wo_call_read_path(call, ARGUMENT(path), words) : 0;
    if (error) return error;
    if (path && !*words && !may_be_empty) return -ENOENT;
    return wo_resolve(call->thread, folder ? (int)ARGUMENT(folder) : AT_FDCWD, words, how, place);
}

static int find(const wo_call *call, const wo_rule *rule, int how, wo_place *place) {
    return find_at(call, rule->folder, rule->path, false, how, place);
}

static int find_descriptor(const wo_call *call, int position, wo_place *place) {
    return find_at(call, position, 0, true, 0, place);
}

static uint64_t push_text(wo_call *call, const char *text) {
    return wo_call_push(call, text, strlen(text) + 1);
}

static int point_at(wo_call *call, const wo_rule *rule, const wo_place *place) {
    if (place->diverted) ARGUMENT(rule->path) = push_text(call, place->real);
    return 0;
}

/* For a call that changes nothing. Where the overlay plays no part, the kernel knows best. */
static int look(wo_call *call, const wo_rule *rule, int how, wo_place *place) {
    int error = find(call, rule, how, place);
    if (error) place->exists = false;
    if (!place->diverted) return 0;
    if (error) return error;
    return place->exists ? point_at(call, rule, place) : -ENOENT;
}

int wo_on_look(wo_call *call, const wo_rule *rule) {
    wo_place place;
    return look(call, rule, following(flags_of(call, rule)), &place);
}

int wo_on_stat(wo_call *call, const wo_rule *rule) {
    wo_place place;
    int error = look(call, rule, following(flags_of(call, rule)), &place);
    const wo_children *children = place.exists && place.node ? place.node->children : NULL;
    if (!error && children && children->changed.tv_sec) {
        call->time = children->changed;
        call->time_address =
            ARGUMENT(rule->buffer) + (call->number == SYS_statx ? offsetof(struct statx, stx_mtime)
                                                                : offsetof(struct stat, st_mtim));
    }
    return error;
}

static int copy_to_write(wo_place *place, bool truncates) {
    if (place->owner != WO_USERS || !S_ISREG(place->status.st_mode)) return 0;
    if (access(place->real, W_OK) != 0) return -errno;
    int error = wo_copy_up(place, truncates ? WO_KEEP_NOTHING : WO_KEEP_TO_WRITE);
    if (error == -EFBIG) wo_note_uncopied(place);
    return error;
}

static int open_nameless(wo_place *place) {
    if (!place->exists) return -ENOENT;
    if (!S_ISDIR(place->status.st_mode)) return -ENOTDIR;
    if (access(place->real, W_OK | X_OK) != 0) return -errno;
    if (place->owner != WO_SHARED) wo_copy_path(place->real, wo_scratch_for(place->path));
    place->diverted = true;
    return 0;
}

static int open_existing(wo_place *place, int *flags) {
    if ((*flags & O_CREAT) && (*flags & O_EXCL)) return -EEXIST;
    if ((*flags & O_DIRECTORY) && !S_ISDIR(place->status.st_mode)) return -ENOTDIR;
    if ((*flags & O_ACCMODE) == O_RDONLY && !(*flags & O_TRUNC)) return 0;
    int error = copy_to_write(place, *flags & O_TRUNC);
    if (error != -EFBIG) return error;
    /* A data set is often opened for writing and only read. See wo_on_map() and below. */
    *flags &= ~(O_ACCMODE | O_CREAT);
    return 0;
}

int wo_on_open(wo_call *call, const wo_rule *rule) {
    wo_place place;
    int flags = flags_of(call, rule);
    bool changes = !(flags & O_PATH) && (flags & (O_ACCMODE | O_CREAT | O_TRUNC));
    bool exclusive = changes && (flags & O_CREAT) && (flags & O_EXCL);
    int how = (flags & O_NOFOLLOW) || exclusive ? 0 : WO_FOLLOW;
    if (!changes) return look(call, rule, how, &place);

    int error = find(call, rule, how | WO_REOPEN | (flags & O_CREAT ? WO_NAME : 0), &place);
    if (error) return error;
    if ((flags & O_CREAT) && place.slash) return -EISDIR;
    if ((flags & O_TMPFILE) == O_TMPFILE)
        error = open_nameless(&place);
    else if (place.exists)
        error = open_existing(&place, &flags);
    else
        error = flags & O_CREAT ? wo_make_room(&place) : -ENOENT;
    if (error) return error;
    /* Another thread may move a symbolic link into the slot before this one opens it. */
    if (place.diverted && !place.by_descriptor) flags |= O_NOFOLLOW;
    if (rule->flags) ARGUMENT(rule->flags) = (unsigned)flags;
    return point_at(call, rule, &place);
}

int wo_on_truncate(wo_call *call, const wo_rule *rule) {
    wo_place place;
    int error = find(call, rule, WO_FOLLOW, &place);
    if (!error) error = place.exists ? copy_to_write(&place, !ARGUMENT(2)) : -ENOENT;
    return error ? error : point_at(call, rule, &place);
}

static int make(wo_call *call, const wo_rule *rule, bool directory) {
    wo_place place;
    int error = find(call, rule, WO_NAME, &place);
    if (error) return error;
    error = place.slash && !place.exists && !directory ? -ENOENT : wo_make_room(&place);
    return error ? error : point_at(call, rule, &place);
}

int wo_on_make(wo_call *call, const wo_rule *rule) { return make(call, rule, false); }

int wo_on_make_directory(wo_call *call, const wo_rule *rule) { return make(call, rule, true); }

static int answer(wo_call *call, long result) {
    wo_call_answer(call, result);
    return 0;
}

int wo_on_remove(wo_call *call, const wo_rule *rule) {
    wo_place place;
    int error = find(call, rule, WO_NAME, &place);
    return error ? error : answer(call, wo_remove(&place, flags_of(call, rule) & AT_REMOVEDIR));
}

int wo_on_rename(wo_call *call, const wo_rule *rule) {
    wo_place from, to;
    int error = find(call, rule, WO_NAME, &from);
    if (!error) error = find_at(call, rule->new_folder, rule->new_path, false, WO_NAME, &to);
    return error ? error : answer(call, wo_rename(&from, &to, flags_of(call, rule)));
}

int wo_on_link(wo_call *call, const wo_rule *rule) {
    wo_place from, to;
    int flags = flags_of(call, rule), how = flags & AT_SYMLINK_FOLLOW ? WO_FOLLOW : 0;
    int error = find_at(call, rule->folder, rule->path, flags & AT_EMPTY_PATH, how, &from);
    if (!error && !from.exists) error = -ENOENT;
    if (!error) error = find_at(call, rule->new_folder, rule->new_path, false, WO_NAME, &to);
    return error ? error : answer(call, wo_link(&from, &to));
}

/* The descriptor is open on the user's file, so the call must name the copy instead. */
static int call_by_path(wo_call *call, const char *real) {
    if (call->number == SYS_fsetxattr || call->number == SYS_fremovexattr) {
        call->number = call->number == SYS_fsetxattr ? SYS_setxattr : SYS_removexattr;
        ARGUMENT(1) = push_text(call, real);
    } else {
        call->number = call->number == SYS_fchmod ? SYS_fchmodat : SYS_fchownat;
        uint64_t moved[WO_ARGUMENTS] = {AT_FDCWD, push_text(call, real), ARGUMENT(2), ARGUMENT(3)};
        memcpy(&ARGUMENT(1), moved, sizeof moved);
    }
    return 0;
}

static int relabel(wo_call *call, const wo_rule *rule, bool sets_times) {
    wo_place place;
    int flags = flags_of(call, rule);
    bool may_be_empty = (flags & AT_EMPTY_PATH) || (sets_times && !ARGUMENT(rule->path));
    int error = find_at(call, rule->folder, rule->path, may_be_empty, following(flags), &place);
    if (error || !place.exists) return error ? error : -ENOENT;
    if (sets_times && place.node && place.node->children) place.node->children->changed.tv_sec = 0;
    if (place.owner == WO_USERS) {
        bool owns = !geteuid() || geteuid() == place.status.st_uid;
        if (!owns && !(sets_times && !access(place.real, W_OK))) return -EPERM;
        bool copiable = S_ISREG(place.status.st_mode) || S_ISDIR(place.status.st_mode);
        /* A label is not worth a failure, or the copy of a data set. */
        if (!copiable || wo_copy_up(&place, WO_KEEP_TO_RELABEL) != 0) return answer(call, 0);
    }
    if (rule->path) return point_at(call, rule, &place);
    return place.diverted ? call_by_path(call, place.real) : 0;
}

int wo_on_relabel(wo_call *call, const wo_rule *rule) { return relabel(call, rule, false); }

int wo_on_set_times(wo_call *call, const wo_rule *rule) { return relabel(call, rule, true); }

static int answer_with(wo_call *call, uint64_t address, const void *bytes, size_t size) {
    int error = wo_call_write(call, address, bytes, size);
    return error ? error : answer(call, (long)size);
}

int wo_on_read_link(wo_call *call, const wo_rule *rule) {
    wo_place place;
    char real[PATH_MAX], path[PATH_MAX];
    int error = look(call, rule, 0, &place), room = (int)ARGUMENT(rule->buffer + 1);
    if (error || room <= 0 || !wo_is_descriptor_link(&place)) return error;
    if (!wo_read_link(place.real, real) || !wo_path_of(real, path)) return 0;
    return answer_with(call, ARGUMENT(rule->buffer), path, WO_MIN(strlen(path), (size_t)room));
}

int wo_on_get_directory(wo_call *call, const wo_rule *rule) {
    wo_place place;
    int error = find_descriptor(call, 0, &place);
    if (!place.diverted) return 0;
    if (error) return error;
    size_t size = strlen(place.path) + 1;
    if (size > ARGUMENT(rule->buffer + 1)) return -ERANGE;
    return answer_with(call, ARGUMENT(rule->buffer), place.path, size);
}

static int read_position(const wo_call *call, int descriptor, off_t *position) {
    char path[PATH_MAX], text[64] = "";
    snprintf(path, sizeof path, "/proc/%d/fdinfo/%d", call->thread, descriptor);
    int file = open(path, O_RDONLY);
    if (file < 0) return -errno;
    ssize_t size = read(file, text, sizeof text - 1);
    close(file);
    *position = strtoll(text + strlen("pos:"), NULL, 10);
    return size > 0 ? 0 : -EIO;
}

/* The kernel keeps the position, so it is right across dup(), fork() and rewinddir(). */
int wo_on_list(wo_call *call, const wo_rule *rule) {
    wo_place place;
    int error = find_descriptor(call, rule->folder, &place);
    if (error) return place.diverted ? error : 0;
    if (!place.node || (!place.node->children && place.owner == WO_USERS)) return 0;
    off_t position = 0;
    wo_buffer records = {0};
    error = read_position(call, (int)ARGUMENT(rule->folder), &position);
    if (!error) error = wo_list(place.node, &position, (unsigned)ARGUMENT(3), &records);
    if (!error) error = wo_call_write(call, ARGUMENT(2), records.at, records.len);
    if (!error) {
        call->number = SYS_lseek;
        ARGUMENT(2) = position;
        ARGUMENT(3) = SEEK_SET;
        call->overrides = true;
        call->result = (long)records.len;
    }
    wo_buffer_free(&records);
    return error;
}

/* The first line of a script after its "#!", with no spaces around it; or NULL. */
static char *read_interpreter(const char *real, char *line, size_t room) {
    int file = access(real, X_OK) ? -1 : open(real, O_RDONLY | O_NONBLOCK);
    if (file < 0) return NULL;
    ssize_t size = read(file, line, room - 1);
    close(file);
    if (size < 2 || line[0] != '#' || line[1] != '!') return NULL;
    line[size] = 0;
    char *end = line + strcspn(line, "\n");
    while (end[-1] == ' ' || end[-1] == '\t') end--;
    *end = 0;
    return line + 2 + strspn(line + 2, " \t");
}

/* The kernel would tell a script's interpreter the slot's name, so this starts the interpreter. */
int wo_on_execute(wo_call *call, const wo_rule *rule) {
    wo_place place;
    char line[NAME_MAX + 1];
    uint64_t script = ARGUMENT(rule->path), next = ARGUMENT(rule->path + 1), word = 0;
    int error = look(call, rule, WO_FOLLOW, &place);
    if (error || !place.diverted || !next) return error;
    char *interpreter = read_interpreter(place.real, line, sizeof line);
    if (!interpreter) return 0;
    char *option = interpreter + strcspn(interpreter, " \t");
    if (*option) *option++ = 0;
    option += strspn(option, " \t");
    error = wo_resolve(call->thread, AT_FDCWD, interpreter, WO_FOLLOW, &place);
    if (error || !place.exists) return error ? error : -ENOENT;

    WO_VEC(uint64_t) words = {0};
    WO_PUSH(words, push_text(call, interpreter));
    if (*option) WO_PUSH(words, push_text(call, option));
    WO_PUSH(words, script);
    do {
        error = wo_call_read(call, next += sizeof word, &word, sizeof word);
        WO_PUSH(words, word);
    } while (word && !error);
    ARGUMENT(rule->path) = push_text(call, place.real);
    ARGUMENT(rule->path + 1) = wo_call_push(call, words.at, words.len * sizeof word);
    WO_FREE(words);
    return error;
}

int wo_on_address(wo_call *call, const wo_rule *rule) {
    const size_t header = offsetof(struct sockaddr_un, sun_path);
    union {
        struct sockaddr_un local;
        char ended[sizeof(struct sockaddr_un) + 1];
    } address = {.ended = ""};
    size_t size = (socklen_t)ARGUMENT(rule->buffer + 1);
    if (size <= header || size > sizeof address.local) return 0;
    int error = wo_call_read(call, ARGUMENT(rule->buffer), &address, size);
    if (error || address.local.sun_family != AF_UNIX || !address.ended[header]) return error;

    wo_place place;
    bool binds = call->number == SYS_bind;
    error = wo_resolve(call->thread, AT_FDCWD, address.ended + header, binds ? WO_NAME : WO_FOLLOW,
                       &place);
    if (!error && binds) error = place.exists ? -EADDRINUSE : wo_make_room(&place);
    if (!error && !binds && !place.exists) error = -ENOENT;
    if (error || !place.diverted) return error;
    size = header + strlen(place.real) + 1;
    if (size > sizeof address.local) return -ENAMETOOLONG;
    memcpy(address.ended + header, place.real, size - header);
    ARGUMENT(rule->buffer) = wo_call_push(call, &address, size);
    ARGUMENT(rule->buffer + 1) = size;
    return 0;
}

static bool is_open_on_uncopied(const wo_call *call, const wo_rule *rule) {
    char link[PATH_MAX];
    struct stat status;
    snprintf(link, sizeof link, "/proc/%d/fd/%d", call->thread, (int)ARGUMENT(rule->folder));
    return !stat(link, &status) && wo_is_uncopied(&status);
}

/* A file too large to copy is open only for reading. The kernel copies the pages that change. */
int wo_on_map(wo_call *call, const wo_rule *rule) {
    if (is_open_on_uncopied(call, rule))
        ARGUMENT(rule->flags) = (ARGUMENT(rule->flags) & ~MAP_TYPE) | MAP_PRIVATE | MAP_NORESERVE;
    return 0;
}

/* Formats such as HDF5 mark in their header that the file is open, even if it is only read. */
int wo_on_write_header(wo_call *call, const wo_rule *rule) {
    uint64_t size = ARGUMENT(3), offset = ARGUMENT(4);
    bool in_header = size <= WO_HEADER_BYTES && offset <= WO_HEADER_BYTES - size;
    return in_header && is_open_on_uncopied(call, rule) ? answer(call, (long)size) : 0;
}
