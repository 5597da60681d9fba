#include "sandbox/listing.h"

#include <dirent.h>
#include <errno.h>
#include <stddef.h>

#include "sandbox/paths.h"

/* The positions of the names that the run added: above any count of the kernel's, and too few to
 * meet one of its hashes. */
static const off_t FIRST_ADDED = (off_t)1 << 40, LAST_ADDED = ((off_t)1 << 40) + UINT32_MAX;

static bool describe(const wo_node *node, struct dirent64 *record) {
    wo_place place = {0};
    if (!node->filled && !node->lower) return false;
    if (!wo_node_path(node, place.path) || wo_locate(&place) != 0 || !place.exists) return false;
    record->d_ino = place.status.st_ino;
    record->d_type = IFTODT(place.status.st_mode);
    snprintf(record->d_name, sizeof record->d_name, "%s", node->name);
    return true;
}

static bool add(struct dirent64 *record, size_t room, wo_buffer *records) {
    size_t size = offsetof(struct dirent64, d_name) + strlen(record->d_name) + 1;
    record->d_reclen = (size + sizeof(off_t) - 1) / sizeof(off_t) * sizeof(off_t);
    if (records->len + record->d_reclen > room) return false;
    wo_buffer_add(records, record, record->d_reclen);
    return true;
}

static int list_lower(const wo_node *directory, off_t *position, size_t room, wo_buffer *records) {
    DIR *stream = opendir(directory->lower ? directory->lower : directory->slot);
    if (!stream) return -errno;
    if (*position) seekdir(stream, *position);
    const struct dirent64 *found;
    for (errno = 0; (found = readdir64(stream)); errno = 0) {
        struct dirent64 record = {0};
        memcpy(&record, found, WO_MIN(found->d_reclen, sizeof record));
        const wo_node *child = wo_child(directory, record.d_name);
        bool shown = !child || (child->shadows && describe(child, &record));
        if (shown && !add(&record, room, records)) break;
        *position = record.d_off;
    }
    int error = found ? -EINVAL : -errno;
    closedir(stream);
    if (!error) *position = FIRST_ADDED;
    return error;
}

static int list_added(const wo_children *children, off_t *position, size_t room,
                      wo_buffer *records) {
    for (; children && *position - FIRST_ADDED < (off_t)children->nodes.len; ++*position) {
        const wo_node *child = children->nodes.at[*position - FIRST_ADDED];
        struct dirent64 record = {.d_off = *position + 1};
        if (!child->shadows && describe(child, &record) && !add(&record, room, records))
            return -EINVAL;
    }
    return 0;
}

int wo_list(const wo_node *directory, off_t *position, size_t room, wo_buffer *records) {
    bool in_added = *position >= FIRST_ADDED && *position <= LAST_ADDED;
    int error = in_added ? 0 : list_lower(directory, position, room, records);
    if (!error) error = list_added(directory->children, position, room, records);
    return records->len ? 0 : error;
}

bool wo_is_empty(const wo_node *directory) {
    struct dirent64 record;
    if (directory->children)
        WO_EACH (child, directory->children->nodes)
            if (describe(*child, &record)) return false;
    if (!directory->lower) return true;
    DIR *stream = opendir(directory->lower);
    if (!stream) return false;
    const struct dirent64 *found;
    do found = readdir64(stream);
    while (found && (wo_is_dots(found->d_name) || wo_child(directory, found->d_name)));
    closedir(stream);
    return !found;
}
