#include "probe/heap/holders.h"

#include "analysis/thresholds.h"
#include "probe/heap/looking_back.h"

enum { MOST_HOLDERS = 24 };

static int by_hash(const void *left, const void *right) {
    return WO_ORDER(((const wo_tally *)left)->hash, ((const wo_tally *)right)->hash);
}

const wo_tally *wo_tally_before(const wo_baseline *baseline, uint64_t hash) {
    static const wo_tally none;
    const wo_tallies *all = &baseline->tallies;
    const wo_tally *found =
        all->len ? bsearch(&(wo_tally){.hash = hash}, all->at, all->len, sizeof none, by_hash)
                 : NULL;
    return found ? found : &none;
}

static bool matters(const wo_path *path, const int64_t *sum) {
    return wo_weight(sum) >= WO_LEAST_HOLDER_WEIGHT ||
           (path->feeds && sum[WO_SUM_ITEMS] >= WO_LEAST_HOLDER_ITEMS);
}

void wo_keep_tallies(const wo_heap_walk *walk, wo_tallies *tallies) {
    WO_EACH (path, walk->paths.all)
        if (matters(path, path->tally.sum)) WO_PUSH(*tallies, path->tally);
    WO_SORT(*tallies, by_hash);
}

typedef struct {
    int64_t gain[WO_SUMS]; /* without that of the paths below which grew by themselves */
    int64_t graph_nodes;
    bool grew, multiplied, gained_key, covered;
} change;

/* A small dict's keys are named, so each model that is put under a new name has a new path. */
static void find_new_keys(const wo_heap_walk *walk, change *changes) {
    const wo_baseline *baseline = walk->request->baseline;
    WO_EACH (path, walk->paths.all) {
        const int64_t *sum = path->tally.sum;
        if (path->edge.kind != WO_EDGE_KEY ||
            !(sum[WO_SUM_PARAMETERS] || sum[WO_SUM_TENSOR_BYTES] >= WO_TENSOR_LEAP))
            continue;
        const wo_tally *dict = &walk->paths.all.at[path->parent].tally;
        changes[path->parent].gained_key |= !wo_tally_before(baseline, path->tally.hash)->count &&
                                            wo_tally_before(baseline, dict->hash)->count;
    }
}

/* Follows growth down from the roots. It belongs to the first path that has more objects on it
 * than before: the container, and not each thing in it. */
static change *compare(const wo_heap_walk *walk) {
    const wo_baseline *baseline = walk->request->baseline;
    change *changes = WO_NEW(change, walk->paths.all.len);
    changes[0].grew = baseline->tallies.len;
    find_new_keys(walk, changes);
    for (size_t id = 1; id < walk->paths.all.len; id++) {
        const wo_path *path = &walk->paths.all.at[id];
        change *self = &changes[id], *parent = &changes[path->parent];
        self->covered =
            parent->covered || parent->multiplied || (parent->grew && parent->gained_key);
        if (!parent->grew || self->covered || !matters(path, path->tally.sum)) continue;
        const wo_tally *before = wo_tally_before(baseline, path->tally.hash);
        for (int i = 0; i < WO_SUMS; i++) self->gain[i] = path->tally.sum[i] - before->sum[i];
        self->grew = matters(path, self->gain);
        int64_t enough = before->count && walk->request->iterations == 1 ? 1 : 2;
        self->multiplied = self->grew && path->tally.count >= before->count + enough;
        for (int i = 0; self->grew && i < WO_SUMS; i++) parent->gain[i] -= self->gain[i];
    }
    return changes;
}

static bool is_cycle(const wo_path *path) {
    return path->root == WO_ROOT_LATE_CYCLE || path->root == WO_ROOT_STUCK_CYCLE;
}

/* Many graphs on one path are held by the container that has many items. */
static uint32_t container_of(const wo_paths *paths, uint32_t id) {
    int64_t count = paths->all.at[id].tally.count;
    for (uint32_t above = id; count > 2 && above; above = paths->all.at[above].parent)
        if (WO_CONTAINER_DIVISOR * paths->all.at[above].tally.count > count) id = above;
    return id;
}

static void pick_growth(wo_heap_walk *walk) {
    wo_baseline *baseline = walk->request->baseline;
    if (baseline->untaken) {
        baseline->tallies = wo_look_back(&walk->heap, &walk->tree, &walk->paths, baseline->tick);
        WO_SORT(baseline->tallies, by_hash);
    }
    change *changes = compare(walk);
    for (uint32_t id = 1; id < walk->paths.all.len; id++)
        if (walk->paths.all.at[id].own_nodes >= WO_LEAST_HOLDER_NODES && !changes[id].covered)
            changes[container_of(&walk->paths, id)].graph_nodes += walk->paths.all.at[id].own_nodes;
    for (uint32_t id = 1; id < walk->paths.all.len; id++) {
        const wo_path *path = &walk->paths.all.at[id];
        const change *self = &changes[id];
        bool grew = self->grew && matters(path, self->gain);
        if (self->covered || !(grew || is_cycle(path) || self->graph_nodes)) continue;
        wo_holder holder = {.path = id, .row.flags = self->multiplied ? WO_HOLDER_MULTIPLIES : 0};
        memcpy(holder.row.gain, self->gain, sizeof self->gain);
        holder.row.sum[WO_SUM_NODES] =
            is_cycle(path) ? path->tally.sum[WO_SUM_NODES] : self->graph_nodes;
        holder.row.sum[WO_SUM_TENSOR_BYTES] = is_cycle(path) ? wo_weight(path->tally.sum) : 0;
        WO_PUSH(walk->holders, holder);
    }
    free(changes);
}

static int64_t bulk(const wo_path *path) {
    return path->tally.sum[WO_SUM_TENSOR_BYTES] + path->tally.sum[WO_SUM_ARRAY_BYTES];
}

static int64_t all_bytes(const wo_path *path) {
    return path->tally.sum[WO_SUM_TENSOR_BYTES] + path->tally.sum[WO_SUM_HOST_BYTES];
}

/* Python objects and autograd's nodes. A program that asks a question wants only its tensors. */
static bool is_mostly_objects(const wo_heap_walk *walk, const wo_path *root) {
    const wo_request *request = walk->request;
    PyObject *value = root->variable ? walk->heap.nodes.at[root->variable->target].object : NULL;
    /* A class or a function that the user has imported leads to its library's caches. */
    bool is_users =
        value && !root->variable->in_library && !PyType_Check(value) && !PyFunction_Check(value);
    int64_t bytes = all_bytes(root) - bulk(root);
    return request->row.reason == WO_FOR_INVENTORY && !request->question && bytes > bulk(root) &&
           bytes >= (is_users ? WO_LISTED_HOST_BYTES : WO_LISTED_LIBRARY_BYTES);
}

/* One holder for each root with tensors, named as far down as nearly all of them lie. */
static void pick_inventory(wo_heap_walk *walk) {
    const wo_paths *paths = &walk->paths;
    uint32_t *heir = WO_NEW(uint32_t, paths->all.len);
    bool *by_objects = WO_NEW(bool, paths->all.len);
    for (uint32_t id = 1; id < paths->all.len; id++) {
        const wo_path *path = &paths->all.at[id], *parent = &paths->all.at[path->parent];
        by_objects[id] = path->parent ? by_objects[path->parent] : is_mostly_objects(walk, path);
        int64_t (*size)(const wo_path *) = by_objects[id] ? all_bytes : bulk;
        /* An inventory has to add up, and names a model whole. */
        bool is_model = path->variable && path->variable->rank == WO_RANK_MODEL;
        if (walk->request->row.reason == WO_FOR_INVENTORY &&
            (is_model || bulk(path) < bulk(parent)))
            continue;
        if (100 * size(path) >= WO_WHOLE_PATH_PERCENT * size(parent) && parent->tally.count < 2)
            heir[path->parent] = id;
    }
    for (uint32_t id = 1; id < paths->all.len; id++) {
        if (paths->all.at[id].parent || !(by_objects[id] || bulk(&paths->all.at[id]))) continue;
        wo_holder holder = {.path = id};
        while (heir[holder.path]) holder.path = heir[holder.path];
        holder.row.sum[WO_SUM_TENSOR_BYTES] =
            (by_objects[id] ? all_bytes : bulk)(&paths->all.at[holder.path]);
        WO_PUSH(walk->holders, holder);
    }
    free(heir);
    free(by_objects);
}

/* While picking, `sum` holds just what ranks a holder that may not have grown. */
static int64_t importance(const wo_holder *holder) {
    const int64_t *sum = holder->row.sum;
    return WO_MAX(wo_weight(holder->row.gain),
                  sum[WO_SUM_TENSOR_BYTES] + WO_GRAPH_NODE_WEIGHT * sum[WO_SUM_NODES]);
}

static int heavier_first(const void *left, const void *right) {
    return WO_ORDER(importance(right), importance(left));
}

void wo_pick_holders(wo_heap_walk *walk) {
    int64_t reason = walk->request->row.reason;
    if (reason == WO_FOR_OOM || reason == WO_FOR_INVENTORY)
        pick_inventory(walk);
    else
        pick_growth(walk);
    WO_SORT(walk->holders, heavier_first);
    walk->holders.len = WO_MIN(walk->holders.len, MOST_HOLDERS);
    uint32_t *holder_of_path = walk->holder_of_path = WO_NEW(uint32_t, walk->paths.all.len);
    for (uint32_t i = 0; i < walk->holders.len; i++) {
        memset(walk->holders.at[i].row.sum, 0, sizeof walk->holders.at[i].row.sum);
        holder_of_path[walk->holders.at[i].path] = i + 1;
    }
    for (size_t id = 1; id < walk->paths.all.len; id++)
        if (!holder_of_path[id]) holder_of_path[id] = holder_of_path[walk->paths.all.at[id].parent];
}
