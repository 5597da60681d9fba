/* The caching allocator reuses a freed block only on its own stream, and in its own pool. So the
 * reserve can grow with every new stream or CUDA graph while tensors stay level. */
#include "analysis/thresholds.h"
#include "engine/blame.h"
#include "engine/rules/rules.h"

/* A loop's first reading of the reserve, and its fullest. */
typedef struct {
    const wo_recorded *process;
    const wo_loop_row *loop;
    const wo_reserve_row *first, *last;
} readings;

static wo_finding finding_of(const readings *self, wo_finding_kind kind, int64_t before,
                             int64_t after) {
    double iterations = (double)self->last->iteration - (double)self->first->iteration;
    return (wo_finding){.kind = kind,
                        .process = self->process,
                        .loop = self->loop,
                        .reserve = self->last,
                        .reserve_rate = ((double)after - (double)before) / WO_MAX(iterations, 1)};
}

/* Each stream has its own cuBLAS workspace too, and each graph its native memory. That rise can
 * also seem to bear out a tensor that an operation had in hand at the heap snapshot. */
static bool is_symptom(const wo_finding *other, const wo_finding *cause) {
    if (wo_same_holder(cause->holder, other->holder)) return true;
    if (other->loop != cause->loop || wo_rate(other) > cause->reserve_rate) return false;
    bool in_hand = other->kind == WO_VALUE_EXTENDED && other->holder->root != WO_ROOT_VARIABLE;
    return in_hand || other->kind == WO_NATIVE_LEAK || other->kind == WO_UNEXPLAINED ||
           wo_is_note(other);
}

static void add_in_place_of_symptoms(wo_findings *findings, const wo_finding *cause) {
    if (cause->reserve_rate <= 0) return;
    size_t kept = 0;
    WO_EACH (other, *findings)
        if (!is_symptom(other, cause)) findings->at[kept++] = *other;
    findings->len = kept;
    WO_PUSH(*findings, *cause);
}

static bool is_many_more(int64_t before, int64_t after) {
    return (double)after - (double)before >= WO_NEW_CACHES;
}

/* PyTorch hands out a few dozen streams in turn, so this growth ends, with that many caches. */
static void find_stream_caches(const readings *self, wo_findings *findings) {
    const wo_reserve_row *first = self->first, *last = self->last;
    const wo_device_row *device = wo_find_device(self->process, last->device);
    if (!device || last->streams < WO_MANY_STREAMS ||
        !is_many_more(first->streams, last->streams) ||
        !is_many_more(first->streams_made, last->streams_made) ||
        last->stream_bytes < WO_STREAM_CACHE_BYTES ||
        !wo_at_least(last->stream_bytes, WO_STREAM_CACHE_SHARE, device->peak))
        return;
    wo_finding finding =
        finding_of(self, WO_STREAM_CACHES, first->stream_bytes, last->stream_bytes);
    wo_blame_site(&finding, wo_find_site(self->process, last->stream_site), "made");
    add_in_place_of_symptoms(findings, &finding);
}

/* Capturing a graph for each batch size grows by design, before the loop that replays them. */
static bool comes_before_the_work(const readings *self) {
    WO_EACH (later, self->process->recording.loops)
        if (!later->inner && later->iterations >= WO_JUDGED_ITERATIONS &&
            later->last_tick > self->loop->last_tick && later->parent != self->loop->id &&
            later->id != self->loop->parent && self->loop->runs == 1)
            return true;
    return wo_is_set_up(self->process, self->loop);
}

static const wo_holder_row *holder_of_graphs(const wo_recorded *process,
                                             const wo_heap_snapshot_row *snapshot) {
    WO_EACH (holder, process->recording.holders)
        if (snapshot && holder->snapshot == snapshot->id && holder->flags & WO_HOLDER_POOLS &&
            holder->gain[WO_SUM_TENSOR_BYTES] > 0)
            return holder;
    return NULL;
}

static void find_cuda_graphs(const readings *self, wo_findings *findings) {
    const wo_recorded *process = self->process;
    const wo_reserve_row *first = self->first, *last = self->last;
    if (!is_many_more(first->pools, last->pools) ||
        wo_loop_verdict(process, self->loop, WO_METRIC_RESERVE).course != WO_RISING)
        return;
    wo_finding finding = finding_of(self, WO_CUDA_GRAPHS_KEPT, first->pool_bytes, last->pool_bytes);
    finding.snapshot = wo_last_comparison(process, self->loop);
    finding.holder = holder_of_graphs(process, finding.snapshot);
    if (finding.holder)
        wo_blame_holder(&finding, finding.holder);
    else
        wo_blame_site(&finding, wo_find_site(process, last->graph_site), "made");
    if (finding.holder && comes_before_the_work(self)) finding.kind = WO_COLLECTED;
    add_in_place_of_symptoms(findings, &finding);
}

void wo_find_reserve_growth(const wo_recorded *process, wo_findings *findings) {
    WO_EACH (loop, process->recording.loops) {
        readings self = {.process = process, .loop = loop};
        WO_EACH (row, process->recording.reserves) {
            if (row->loop != loop->id) continue;
            if (!self.first) self.first = row;
            self.last = row;
        }
        if (self.first == self.last) continue;
        find_stream_caches(&self, findings);
        find_cuda_graphs(&self, findings);
    }
}
