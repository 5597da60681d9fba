/* What a growing holder keeps, and whether that matters. */
#ifndef WO_ENGINE_RULES_CLASSES_H
#define WO_ENGINE_RULES_CLASSES_H

#include "engine/finding.h"

typedef struct {
    wo_finding finding; /* with its holder, blame and rates */
    int metric;         /* the one that the holder moves */
    wo_verdict verdict; /* on that metric */
    double iterations;  /* those that the holder's gains were made in */
} wo_growth;

/* Each sets the finding's kind, and is false if it is not worth even a note. The first is for a
 * holder that grew to the end of its loop. */
bool wo_classify(wo_growth *growth);
bool wo_classify_stopped(wo_growth *growth);

static inline bool wo_grew_in_storage(const wo_holder_row *holder) {
    const int64_t *gain = holder->gain;
    return wo_more_than(gain[WO_SUM_TENSOR_BYTES] + gain[WO_SUM_ARRAY_BYTES], WO_STORAGE_SHARE,
                        gain[WO_SUM_HOST_BYTES]);
}

/* Whether it has the results of several iterations at once. */
static inline bool wo_spans_iterations(const wo_holder_row *holder) {
    return holder->flags & WO_HOLDER_MULTIPLIES ||
           WO_MAX(holder->graph_iterations, holder->tensor_iterations) >= WO_OLD_ITERATIONS;
}

#endif
