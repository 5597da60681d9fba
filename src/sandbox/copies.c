#include "sandbox/copies.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/xattr.h>

#include "base/buffer.h"
#include "sandbox/paths.h"

enum { SMALL_FILE = 1 << 20 };

static off_t allowance;
static WO_VEC(struct stat) uncopied;
static wo_buffer uncopied_paths;

void wo_limit_copies(off_t bytes) { allowance = bytes; }

/* Holes stay holes. */
static int copy_bytes(int from, int to, off_t size) {
    for (off_t at = 0; (at = lseek(from, at, SEEK_DATA)) >= 0;) {
        off_t end = lseek(from, at, SEEK_HOLE);
        if (end < 0 || lseek(to, at, SEEK_SET) < 0) return -errno;
        while (at < end) {
            ssize_t sent = sendfile(to, from, &at, end - at);
            if (sent <= 0) return sent ? -errno : -EIO;
        }
    }
    return errno != ENXIO || ftruncate(to, size) != 0 ? -errno : 0;
}

static int fill(int to, const wo_place *place, wo_keeping keeping) {
    int from = open(place->real, O_RDONLY);
    if (from < 0) return -errno;
    int error = 0;
    if (ioctl(to, FICLONE, from) != 0) {
        off_t cost = WO_MIN(place->status.st_size, place->status.st_blocks * S_BLKSIZE);
        bool allowed = cost <= allowance || (keeping == WO_KEEP_TO_WRITE && cost <= SMALL_FILE);
        error = allowed ? copy_bytes(from, to, place->status.st_size) : -EFBIG;
        if (!error) allowance -= WO_MIN(cost, allowance);
    }
    close(from);
    return error;
}

/* As far as the user may set them. */
static void copy_labels(const wo_place *place, const char *copy) {
    static char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
    ssize_t listed = listxattr(place->real, names, sizeof names);
    for (ssize_t at = 0; at < listed; at += (ssize_t)strlen(names + at) + 1) {
        ssize_t size = getxattr(place->real, names + at, value, sizeof value);
        if (size >= 0) setxattr(copy, names + at, value, size, 0);
    }
    (void)!chown(copy, place->status.st_uid, place->status.st_gid);
    chmod(copy, place->status.st_mode & ALLPERMS);
    utimensat(AT_FDCWD, copy, (struct timespec[]){place->status.st_atim, place->status.st_mtim}, 0);
}

static int copy_directory(wo_place *place) {
    wo_node *node = wo_touch(place->path);
    if (mkdir(node->slot, S_IRWXU) != 0) return -errno;
    copy_labels(place, node->slot);
    node->filled = true;
    return wo_locate(place);
}

int wo_copy_up(wo_place *place, wo_keeping keeping) {
    if (S_ISDIR(place->status.st_mode)) return copy_directory(place);
    wo_node *copy = wo_copy_of(place);
    int to = open(copy->slot, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
    if (to < 0) return -errno;
    int error = keeping == WO_KEEP_NOTHING ? 0 : fill(to, place, keeping);
    close(to);
    if (error) {
        unlink(copy->slot);
        return error;
    }
    copy_labels(place, copy->slot);
    copy->filled = true;
    if (*place->path) wo_touch(place->path);
    wo_prefer_copy(place);
    return place->owner == WO_RUNS ? 0 : -EIO;
}

bool wo_is_uncopied(const struct stat *status) {
    WO_EACH (file, uncopied)
        if (file->st_dev == status->st_dev && file->st_ino == status->st_ino) return true;
    return false;
}

void wo_note_uncopied(const wo_place *place) {
    if (wo_is_uncopied(&place->status)) return;
    WO_PUSH(uncopied, place->status);
    if (*place->path) wo_buffer_add(&uncopied_paths, place->path, strlen(place->path) + 1);
}

void wo_print_uncopied(FILE *out) {
    fwrite(wo_buffer_text(&uncopied_paths), 1, uncopied_paths.len, out);
}
