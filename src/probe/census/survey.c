#include "probe/census/survey.h"

#include "probe/census/contents.h"
#include "probe/census/hidden.h"
#include "probe/census/keepers.h"
#include "probe/census/naming.h"
#include "probe/census/roots.h"
#include "probe/census/sharing.h"
#include "probe/census/targets.h"
#include "probe/census/totals.h"
#include "probe/census/unexplained.h"
#include "probe/python/torch.h"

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
    wo_heap_follow_hidden(heap, untraversed);
    heap->graph = wo_graph_build((uint32_t)heap->nodes.len, heap->edges.at, heap->edges.len);
    wo_heap_mark_feeds(heap);
}

void wo_survey_heap(const wo_request *request, wo_answer *answer) {
    static wo_survey survey; /* never freed: the child is about to exit */
    survey = (wo_survey){.request = request, .answer = answer};
    read_heap(&survey.heap, request);
    wo_claim(&survey.claims, &survey.heap);
    wo_paths_build(&survey.paths, &survey.heap, &survey.claims);
    wo_pick_holders(&survey);
    wo_measure_contents(&survey);
    wo_name_holders(&survey);
    wo_measure_sharing(&survey);
    if (request->row.reason == WO_FOR_INVENTORY) {
        wo_record_keepers(&survey);
        wo_record_totals(&answer->recording, &survey.heap);
    }
    wo_keep_tallies(&survey, &answer->tallies);

    wo_recording *recording = &answer->recording;
    WO_EACH (holder, survey.holders) {
        wo_add_targets(&survey, holder, recording->holders.len);
        WO_PUSH(recording->holders, holder->row);
    }
    const wo_tally *whole = &survey.paths.all.at[0].tally;
    const wo_tally *before = wo_tally_before(request->baseline, whole->hash);
    wo_record_unexplained(recording, request, &survey.heap,
                          whole->sum[WO_SUM_HOST_BYTES] - before->sum[WO_SUM_HOST_BYTES]);
    wo_record_contexts(&survey);
    wo_census_row row = request->row;
    row.complete = 1;
    row.objects = (int64_t)survey.heap.nodes.len;
    row.nodes = whole->sum[WO_SUM_NODES];
    WO_PUSH(recording->censuses, row);
}
