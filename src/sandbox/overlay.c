#include "sandbox/overlay.h"

#include <errno.h>
#include <search.h>

#include "base/map.h"
#include "sandbox/paths.h"

static const char *disk_scratch, *memory_scratch;
static WO_VEC(const char *) shared;
static WO_VEC(wo_node *) nodes; /* by the number of the slot; the root is first */
static wo_map moved;            /* from a `lower` to the node that took it last */
static wo_map copies;           /* from an inode to a node with no name */

static char *copy_text(const char *text) {
    size_t size = strlen(text) + 1;
    return memcpy(wo_alloc(size, 1), text, size);
}

static wo_node *new_node(const char *name, const char *path, const char *lower) {
    char slot[PATH_MAX];
    snprintf(slot, sizeof slot, "%s/%zu", wo_scratch_for(path), nodes.len);
    wo_node *node = WO_NEW(wo_node, 1);
    *node = (wo_node){.name = copy_text(name), .slot = copy_text(slot), .shadows = lower};
    if (lower) node->lower = copy_text(lower);
    WO_PUSH(nodes, node);
    return node;
}

void wo_overlay_begin(const char *disk, const char *memory) {
    disk_scratch = disk;
    memory_scratch = memory;
    new_node("", "/", "/");
}

void wo_overlay_share(const char *folder) { WO_PUSH(shared, folder); }

wo_owner wo_owner_of(const char *real) {
    if (wo_is_within(real, disk_scratch) || wo_is_within(real, memory_scratch)) return WO_RUNS;
    WO_EACH (folder, shared)
        if (wo_is_within(real, *folder)) return WO_SHARED;
    return WO_USERS;
}

const char *wo_scratch_for(const char *path) {
    return wo_is_within(path, "/dev/shm") ? memory_scratch : disk_scratch;
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const wo_node *)a)->name, ((const wo_node *)b)->name);
}

wo_node *wo_child(const wo_node *node, const char *name) {
    if (!node->children) return NULL;
    wo_node **found = tfind(&(wo_node){.name = (char *)name}, &node->children->index, by_name);
    return found ? *found : NULL;
}

/* The last node on the way to the path. `rest` is what remains, with no leading slash. */
static wo_node *deepest(const char *path, const char **rest) {
    wo_node *node = nodes.at[0];
    char name[NAME_MAX + 1];
    *rest = path + 1;
    while (**rest) {
        const char *after = wo_first_name(*rest, name);
        wo_node *child = after ? wo_child(node, name) : NULL;
        if (!child) break;
        node = child;
        *rest = after;
    }
    return node;
}

wo_node *wo_touch(const char *path) {
    const char *rest;
    wo_node *node = deepest(path, &rest);
    char name[NAME_MAX + 1], lower[PATH_MAX];
    while (*rest) {
        rest = wo_first_name(rest, name);
        if (!rest) abort();
        struct stat status;
        bool there = node->lower && wo_join(lower, node->lower, name) && !lstat(lower, &status);
        if (!node->children) {
            node->children = WO_NEW(wo_children, 1);
            node->children->owner = node;
        }
        wo_node *child = new_node(name, path, there ? lower : NULL);
        child->parent = node->children;
        if (!tsearch(child, &node->children->index, by_name)) abort();
        WO_PUSH(node->children->nodes, child);
        node = child;
    }
    return node;
}

static uint64_t inode_key(const struct stat *status) {
    return wo_hash_pair(wo_hash_pair(1, status->st_dev), status->st_ino);
}

wo_node *wo_copy_of(const wo_place *place) {
    uint64_t *copy = wo_map_slot(&copies, inode_key(&place->status));
    if (!*copy) *copy = (uintptr_t)new_node("", place->path, place->real);
    return (wo_node *)(uintptr_t)*copy;
}

static bool show_slot(wo_place *place, const wo_node *node) {
    if (!node || !node->filled || lstat(node->slot, &place->status) != 0) return false;
    wo_copy_path(place->real, node->slot);
    place->owner = WO_RUNS;
    place->exists = place->diverted = true;
    place->by_descriptor = false;
    return true;
}

void wo_prefer_copy(wo_place *place) {
    if (place->owner == WO_USERS && S_ISREG(place->status.st_mode))
        show_slot(place, (wo_node *)(uintptr_t)wo_map_get(&copies, inode_key(&place->status)));
}

int wo_locate(wo_place *place) {
    place->node = NULL;
    place->exists = false;
    place->owner = wo_owner_of(place->path);
    if (place->owner == WO_USERS) {
        const char *rest;
        wo_node *node = deepest(place->path, &rest);
        if (!*rest) place->node = node;
        if (show_slot(place, place->node)) return 0;
        if (!node->lower) {
            place->diverted = true;
            return 0;
        }
        if (!wo_join(place->real, node->lower, rest)) return -ENAMETOOLONG;
        place->diverted |= strcmp(place->real, place->path) != 0;
    } else {
        wo_copy_path(place->real, place->path);
    }
    if (lstat(place->real, &place->status) != 0) return errno == ENOENT ? 0 : -errno;
    place->exists = true;
    wo_prefer_copy(place);
    return 0;
}

bool wo_node_path(const wo_node *node, char *path) {
    char text[PATH_MAX] = "";
    char *start = text + sizeof text - 1;
    for (; node != nodes.at[0]; node = node->parent->owner) {
        if (!node || !node->parent) return false;
        size_t size = strlen(node->name);
        if (size >= (size_t)(start - text)) return false;
        start = memmove(start - size, node->name, size);
        *--start = '/';
    }
    wo_copy_path(path, *start ? start : "/");
    return true;
}

static uint64_t path_key(const char *path, size_t size) { return wo_hash_bytes(0, path, size); }

static bool path_of_lower(const char *real, char *path) {
    wo_copy_path(path, real);
    for (const char *end = strchr(real, 0); moved.len && end && end > real;
         end = memrchr(real, '/', end - real)) {
        const wo_node *node = (wo_node *)(uintptr_t)wo_map_get(&moved, path_key(real, end - real));
        if (!node) continue;
        if (!wo_node_path(node, path) || !wo_join(path, path, end + (*end == '/'))) return false;
        break;
    }
    const char *rest;
    const wo_node *node = deepest(path, &rest);
    char shown[PATH_MAX];
    return node->lower && wo_join(shown, node->lower, rest) && !strcmp(shown, real);
}

bool wo_path_of(const char *real, char *path) {
    if (*real != '/') return false;
    if (wo_owner_of(real) == WO_USERS) return path_of_lower(real, path);
    size_t number = strtoul(strrchr(real, '/') + 1, NULL, 10);
    if (number >= nodes.len || strcmp(nodes.at[number]->slot, real) != 0) {
        wo_copy_path(path, real);
        return true;
    }
    const wo_node *node = nodes.at[number];
    return node->parent || !number ? wo_node_path(node, path) : path_of_lower(node->lower, path);
}

static void take_contents(wo_node *node, const wo_node *from) {
    node->lower = from->lower;
    node->children = from->children;
    if (node->children) node->children->owner = node;
    if (node->lower)
        *wo_map_slot(&moved, path_key(node->lower, strlen(node->lower))) = (uintptr_t)node;
}

void wo_exchange_contents(wo_node *a, wo_node *b) {
    wo_node was = *a;
    take_contents(a, b);
    take_contents(b, &was);
}

void wo_forget_contents(wo_node *node) {
    if (node->children) node->children->owner = NULL;
    node->children = NULL;
    free(node->lower);
    node->lower = NULL;
}

void wo_overlay_print(FILE *out) {
    WO_EACH (node, nodes) {
        wo_place place = {0};
        if (!wo_node_path(*node, place.path) || wo_locate(&place) != 0) continue;
        if (!place.exists && !(*node)->shadows) continue;
        const char *lower = (*node)->lower ? (*node)->lower : "";
        fprintf(out, "%s%c%s%c%s%c", place.path, 0, place.exists ? place.real : "", 0, lower, 0);
    }
}
