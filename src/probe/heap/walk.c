#include "probe/heap/walk.h"

#include "probe/compat/torch/objects.h"
#include "probe/heap/contents.h"
#include "probe/heap/naming.h"
#include "probe/heap/native_edges.h"
#include "probe/heap/overlaps.h"
#include "probe/heap/retainers.h"
#include "probe/heap/roots.h"
#include "probe/heap/sharing.h"
#include "probe/heap/surroundings.h"
#include "probe/heap/totals.h"
#include "probe/heap/unexplained.h"
#include "probe/heap/waiters.h"
#include "probe/heap/watchpoints.h"

static void read_heap(wo_heap *heap, const wo_request *request) {
    PyGC_Disable();
    /* Bytecode would hand the GIL to a thread that was not copied, or run a signal's handler. */
    wo_refuse_bytecode();
    heap->pages = &request->pages;
    wo_heap_collect(heap);
    uint32_t untraversed = (uint32_t)heap->nodes.len;
    wo_torch_overrides_off();
    /* At a failure nothing is transient: every variable of every frame may be the answer. */
    wo_heap_add_roots(heap, request->row.reason < WO_FOR_OOM ? request->loop : NULL);
    if (request->row.reason == WO_FOR_INVENTORY) wo_heap_add_question(heap, request->question);
    if (request->row.reason >= WO_FOR_OOM) wo_heap_put_models_first(heap);
    wo_heap_add_native_edges(heap, untraversed);
    wo_heap_merge_overlaps(heap);
    wo_heap_link_pools(heap, request);
    heap->graph = wo_graph_build((uint32_t)heap->nodes.len, heap->edges.at, heap->edges.len);
    wo_heap_mark_feeds(heap);
}

void wo_walk_heap(const wo_request *request, wo_answer *answer) {
    static wo_heap_walk walk; /* never freed: the child is about to exit */
    walk = (wo_heap_walk){.request = request, .answer = answer};
    read_heap(&walk.heap, request);
    wo_spanning_tree_build(&walk.tree, &walk.heap);
    wo_paths_build(&walk.paths, &walk.heap, &walk.tree);
    wo_pick_holders(&walk);
    wo_measure_contents(&walk);
    wo_name_holders(&walk);
    wo_find_waiters(&walk);
    wo_mark_surroundings(&walk);
    wo_measure_sharing(&walk);
    if (request->row.reason == WO_FOR_INVENTORY) {
        wo_record_retainers(&walk);
        wo_record_totals(&answer->recording, &walk.heap);
    }
    wo_keep_tallies(&walk, &answer->tallies);

    wo_recording *recording = &answer->recording;
    WO_EACH (holder, walk.holders) {
        wo_add_watchpoints(&walk, holder, recording->holders.len);
        WO_PUSH(recording->holders, holder->row);
    }
    const wo_tally *whole = &walk.paths.all.at[0].tally;
    const wo_tally *before = wo_tally_before(request->baseline, whole->hash);
    wo_record_unexplained(recording, request, &walk.heap,
                          whole->sum[WO_SUM_HOST_BYTES] - before->sum[WO_SUM_HOST_BYTES]);
    wo_record_contexts(&walk);
    wo_heap_snapshot_row row = request->row;
    row.complete = 1;
    row.objects = (int64_t)walk.heap.nodes.len;
    row.nodes = whole->sum[WO_SUM_NODES];
    WO_PUSH(recording->snapshots, row);
}
