/* What the engine concludes. A finding is something to change; a note is only worth knowing. */
#ifndef WO_ENGINE_FINDING_H
#define WO_ENGINE_FINDING_H

#include "engine/process.h"

/* Each with its name in the report and its precedence. Notes have the last. */
#define WO_KINDS(KIND)                                    \
    KIND(OUT_OF_MEMORY, "out-of-memory", 0)               \
    KIND(GRAPH_KEPT, "graph-kept", 1)                     \
    KIND(GRAPH_UNUSED, "graph-unused", 1)                 \
    KIND(GRAPH_UNROLLED, "graph-unrolled", 1)             \
    KIND(CYCLE_STUCK, "cycle-stuck", 2)                   \
    KIND(CYCLE_LATE, "cycle-late", 2)                     \
    KIND(TRACEBACK_KEPT, "traceback-kept", 3)             \
    KIND(VIEW_PINS, "view-pins", 3)                       \
    KIND(SHARED_MEMORY_KEPT, "shared-memory-kept", 3)     \
    KIND(DESCRIPTORS_KEPT, "descriptors-kept", 3)         \
    KIND(THREADS_PILE_UP, "threads-pile-up", 3)           \
    KIND(TASKS_PILE_UP, "tasks-pile-up", 3)               \
    KIND(BACKLOG, "backlog", 3)                           \
    KIND(VALUES_KEPT, "values-kept", 3)                   \
    KIND(VALUE_EXTENDED, "value-extended", 3)             \
    KIND(STEP_GROWS, "step-grows", 3)                     \
    KIND(PAGES_COPIED, "pages-copied", 3)                 \
    KIND(CONTEXT_BUFFERS, "context-buffers", 3)           \
    KIND(CUDA_GRAPHS_KEPT, "cuda-graphs-kept", 3)         \
    KIND(STREAM_CACHES, "stream-caches", 3)               \
    KIND(AUTOCAST_CACHE, "autocast-cache", 3)             \
    KIND(COLLECTIVES_UNWAITED, "collectives-unwaited", 3) \
    KIND(SCRIPTS_KEPT, "scripts-kept", 3)                 \
    KIND(KERNEL_CACHE, "kernel-cache", 3)                 \
    KIND(MALLOC_FRAGMENTS, "malloc-fragments", 3)         \
    KIND(NATIVE_LEAK, "native-leak", 3)                   \
    KIND(UNEXPLAINED, "unexplained", 3)                   \
    KIND(PARAMETERS_REBUILT, "parameters-rebuilt", 4)     \
    KIND(SMALL_VALUES, "small-values", 5)                 \
    KIND(COLLECTED, "collected", 5)                       \
    KIND(BOUNDED, "bounded", 5)                           \
    KIND(TRAINING_STATE, "training-state", 5)             \
    KIND(SETTLED_DOWN, "settled", 5)                      \
    KIND(RELEASED_AGAIN, "released", 5)                   \
    KIND(MORE_OPERATIONS, "more-operations", 5)           \
    KIND(LONGER_INPUT, "longer-input", 5)                 \
    KIND(GARBAGE, "garbage", 5)                           \
    KIND(LIBRARY_CACHE, "library-cache", 5)

typedef enum {
#define WO_DECLARE(name, text, precedence) WO_##name,
    WO_KINDS(WO_DECLARE)
#undef WO_DECLARE
} wo_finding_kind;

enum { WO_NOTE_PRECEDENCE = 5, WO_MOST_COHOLDERS = 3 };

typedef struct {
    wo_finding_kind kind;
    const wo_recorded *process;
    const wo_heap_snapshot_row *snapshot;
    const wo_holder_row *holder; /* may be NULL */
    const wo_holder_row *coholders[WO_MOST_COHOLDERS];
    const wo_loop_row *loop; /* the one that the rates count; may be NULL */

    wo_place blame;
    const wo_site_row *blame_site; /* the whole stack, if the blame came from one */
    const char *evidence;

    double tensor_rate, host_rate, working_rate, descriptor_rate;
    double reserve_rate;
    const wo_reserve_row *reserve;         /* with that rate */
    const wo_resident_row *resident;       /* if it is resident memory that grows */
    double graph_iterations;               /* the most that one graph came to span */
    bool has_stopped;                      /* it filled up, at those rates */
    int64_t steps;                         /* for parameters that are rebuilt */
    const char *cause;                     /* for an out-of-memory error */
    WO_VEC(const wo_recorded *) processes; /* all that have it, once they are merged */
} wo_finding;

typedef WO_VEC(wo_finding) wo_findings;

const char *wo_kind_name(wo_finding_kind kind);
int wo_precedence(wo_finding_kind kind);

static inline bool wo_is_note(const wo_finding *finding) {
    return wo_precedence(finding->kind) == WO_NOTE_PRECEDENCE;
}

static inline double wo_rate(const wo_finding *finding) {
    double held = finding->tensor_rate + finding->host_rate + finding->reserve_rate;
    return held > 0 ? held : finding->working_rate;
}

#endif
