/* The file tree as a trial run sees it: the user's tree, and over it a tree in memory of the names
 * that the run has touched. The bytes that the run writes lie in numbered files in the scratch
 * area. Paths here are absolute, with no symbolic links, "." or "..". */
#ifndef WO_OVERLAY_H
#define WO_OVERLAY_H

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/vec.h"

typedef struct wo_children wo_children;

/* A name shows what is in its slot; if there is nothing, `lower`; failing that it is absent. So a
 * system call that makes a file needs only to be pointed at the slot, and may fail or race. */
typedef struct {
    char *name;
    wo_children *parent;
    wo_children *children;
    char *slot;
    char *lower;  /* the user's file; for a directory, the source of untouched names */
    bool filled;  /* the slot may be in use */
    bool shadows; /* the parent's `lower` has this name too */
} wo_node;

struct wo_children {
    wo_node *owner; /* NULL once the directory is removed */
    void *index;
    WO_VEC(wo_node *) nodes;
    struct timespec changed; /* zero if the directory's own time holds */
};

typedef enum {
    WO_USERS,  /* must not change */
    WO_RUNS,   /* in the scratch area */
    WO_SHARED, /* a cache, /proc or the like, which is written for real */
} wo_owner;

typedef struct {
    char path[PATH_MAX]; /* as the run sees it */
    char real[PATH_MAX]; /* as the kernel does */
    struct stat status;
    wo_node *node; /* NULL if untouched */
    wo_owner owner;
    bool exists;
    bool diverted;      /* the kernel would not get here by the words that the run used */
    bool by_descriptor; /* `real` is a link in /proc, and `path` may be empty */
    bool slash, dots;   /* the words ended in "/"; in "." or ".." */
} wo_place;

/* What is made under /dev/shm goes to `memory`, so that it stays shared memory. */
void wo_overlay_begin(const char *disk, const char *memory);
void wo_overlay_share(const char *folder);
wo_owner wo_owner_of(const char *real);
const char *wo_scratch_for(const char *path);

/* Fills in the place from its `path`. Returns 0, also if nothing is there, or -errno. */
int wo_locate(wo_place *place);
/* The run's path for one of the kernel's. False if the run has removed it. */
bool wo_path_of(const char *real, char *path);

wo_node *wo_child(const wo_node *node, const char *name);
/* The path's node, which is made if need be. */
wo_node *wo_touch(const char *path);
/* False if the node is in a directory that was removed. */
bool wo_node_path(const wo_node *node, char *path);
void wo_exchange_contents(wo_node *a, wo_node *b);
void wo_forget_contents(wo_node *node);

/* A slot for a copy of the user's file. Once filled, it is found under each of the file's names. */
wo_node *wo_copy_of(const wo_place *place);
void wo_prefer_copy(wo_place *place);

/* Writes each touched name's path, real path and `lower`, each ended by NUL and empty if none. */
void wo_overlay_print(FILE *out);

#endif
