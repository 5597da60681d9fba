/* Growth that no variable holds may be in one of PyTorch's own stores. Earlier rules have decided
 * whether it matters, and this one gives it its name. */
#include "analysis/thresholds.h"
#include "engine/blame.h"
#include "engine/rules/rules.h"

static wo_finding_kind kind_of_store(const wo_holder_row *holder) {
    switch (holder->root) {
    case WO_ROOT_AUTOCAST:
        return WO_AUTOCAST_CACHE;
    case WO_ROOT_TORCHSCRIPT:
        return WO_SCRIPTS_KEPT;
    case WO_ROOT_COLLECTIVES:
        return WO_COLLECTIVES_UNWAITED;
    default:
        return WO_NATIVE_LEAK;
    }
}

static bool explains(const wo_recorded *process, const wo_holder_row *store,
                     const wo_holder_row *unseen) {
    int sum = unseen->gain[WO_SUM_TENSOR_BYTES] >= unseen->gain[WO_SUM_HOST_BYTES]
                  ? WO_SUM_TENSOR_BYTES
                  : WO_SUM_HOST_BYTES;
    if (store->snapshot != unseen->snapshot || kind_of_store(store) == WO_NATIVE_LEAK) return false;
    if (store->root == WO_ROOT_COLLECTIVES &&
        !(store->count >= WO_LOST_STORAGES &&
          wo_at_least(store->count, WO_COLLECTIVE_SHARE, store->storages)))
        return false;
    /* A function that was compiled only once gains host memory too, as it meets new shapes. */
    if (store->root == WO_ROOT_TORCHSCRIPT && sum == WO_SUM_HOST_BYTES &&
        !wo_watched_site(process, store))
        return false;
    return wo_at_least(store->gain[sum], WO_STORE_SHARE, unseen->gain[sum]);
}

static wo_place made_at(const wo_recorded *process, const wo_holder_row *holder) {
    return wo_site_place(process, wo_user_site(process, wo_find_site(process, holder->made_site)));
}

/* The store was emptied after a collection, so the collector would not free what it has. */
static bool outlasts(const wo_recorded *process, const wo_holder_row *store,
                     const wo_holder_row *cycle) {
    return (store->root == WO_ROOT_AUTOCAST || store->root == WO_ROOT_TORCHSCRIPT) &&
           store->storages >= WO_CYCLE_ITERATIONS && store->gain[WO_SUM_TENSOR_BYTES] > 0 &&
           wo_same_place(made_at(process, store), made_at(process, cycle));
}

static bool is_unseen(const wo_finding *finding) {
    const wo_holder_row *holder = finding->holder;
    return holder && (holder->root == WO_ROOT_NATIVE || holder->root == WO_ROOT_NONE);
}

/* A tensor that only C++ refers to has its whole graph counted under it, so its kind may be any. */
static const wo_holder_row *store_behind(const wo_finding *finding) {
    const wo_recorded *process = finding->process;
    const wo_holder_row *latest = NULL;
    bool counts = is_unseen(finding) && (!wo_is_note(finding) || finding->kind == WO_LIBRARY_CACHE);
    WO_EACH (store, process->recording.holders)
        if (wo_find_heap_snapshot(process, store->snapshot) &&
            (finding->kind == WO_CYCLE_LATE ? outlasts(process, store, finding->holder)
                                            : counts && explains(process, store, finding->holder)))
            latest = store;
    return latest;
}

void wo_name_stores(const wo_recorded *process, wo_findings *findings) {
    bool named = false;
    WO_EACH (finding, *findings) {
        const wo_holder_row *store = store_behind(finding);
        if (!store) continue;
        *finding = wo_finding_for(process, wo_find_heap_snapshot(process, store->snapshot), store);
        finding->kind = kind_of_store(store);
        named = true;
    }
    size_t kept = 0;
    WO_EACH (finding, *findings)
        if (!named || !wo_is_note(finding) || !is_unseen(finding)) findings->at[kept++] = *finding;
    findings->len = kept;
}
