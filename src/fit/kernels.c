#include "fit/kernels.h"

#include "analysis/thresholds.h"

/* Python numbers become tensors of up to this size, and stay on the host. */
enum { SCALAR_BYTES = 8 };

/* The lives that one call into PyTorch began. */
typedef struct {
    wo_allocation_row *begin, *end;
} operation;

static int64_t bytes_of(const wo_allocation_row *allocation) { return llabs(allocation->size); }

static void leave_out(wo_allocation_row *allocation) { allocation->size = -bytes_of(allocation); }

static bool is_result(const wo_allocation_row *allocation) {
    return allocation->end != WO_FREED_BY_ITS_OPERATION && bytes_of(allocation) > SCALAR_BYTES;
}

/* Fills `results` with the operation's last ones, the latest first. Returns how many. */
static size_t last_results(operation call, wo_allocation_row **results, size_t most) {
    size_t count = 0;
    for (wo_allocation_row *allocation = call.end; allocation > call.begin && count < most;)
        if (is_result(--allocation)) results[count++] = allocation;
    return count;
}

/* The CPU keeps its mask in the input's type, of four bytes or two. CUDA keeps one byte. */
static bool shrink_mask(operation call, wo_reading reading) {
    wo_allocation_row *results[2];
    if (last_results(call, results, 2) < 2 || results[0]->size != results[1]->size) return false;
    results[1]->size /= reading == WO_HIGH ? 2 : 4;
    return true;
}

static wo_allocation_row *first_born_from(const wo_plan *plan, int64_t tick) {
    size_t low = 0, high = plan->allocations.len;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (plan->allocations.at[middle].born < tick)
            low = middle + 1;
        else
            high = middle;
    }
    return plan->allocations.at + low;
}

/* With dropout the CPU spells attention out, and keeps three tensors of scores: the softmax, the
 * mask and their product. CUDA's fused kernels make neither those nor their gradients. */
static bool fuse_attention(wo_plan *plan, operation call) {
    enum { MOST_RESULTS = 8, BMM_GRADIENTS = 4 };
    wo_allocation_row *results[MOST_RESULTS];
    size_t count = last_results(call, results, MOST_RESULTS), first = 1;
    /* The output comes last, and a copy of the values may come just before it. */
    while (first + 2 < count && (results[first]->size != results[first + 1]->size ||
                                 results[first]->size != results[first + 2]->size))
        first++;
    if (first > 2 || first + 2 >= count) return false;
    int64_t scores = bytes_of(results[first]), from = results[first]->freed;
    int64_t until = results[first + 2]->freed;
    for (size_t i = first; i < first + 3; i++) leave_out(results[i]);
    /* Uncopied values keep alive what they are a view of, and the queries and keys with it. Of the
     * scaled copies of those two, one then stands for the output, which the fused kernel keeps. */
    if (first == 1 && first + 3 < count) leave_out(results[first + 3]);
    for (wo_allocation_row *allocation = call.begin; allocation < call.end; allocation++)
        if (!is_result(allocation)) leave_out(allocation);
    const wo_allocation_row *end = plan->allocations.at + plan->allocations.len;
    for (wo_allocation_row *allocation = first_born_from(plan, from - BMM_GRADIENTS);
         from && allocation < end && allocation->born <= until; allocation++)
        if (allocation->flags & WO_BLOCK_BACKWARD && allocation->role == WO_PART_TEMPORARIES &&
            allocation->size == scores)
            leave_out(allocation);
    return true;
}

static bool is_workspace(const wo_allocation_row *allocation, int64_t largest) {
    return is_result(allocation) &&
           wo_more_than(allocation->size, WO_FIT_WORKSPACE_SHARE, largest) &&
           allocation->flags & WO_BLOCK_TRACKED;
}

/* For each layer oneDNN keeps a workspace of some 15 times the layer's output. cuDNN's reserve has
 * to hold the four gates and the two states, and it takes scratch space besides. */
static bool shrink_lstm(operation call, wo_reading reading) {
    static const int64_t FIFTEENTHS[WO_READINGS] = {5, 7, 15};
    int64_t largest = 0, results = 0, layers = 0;
    for (wo_allocation_row *allocation = call.begin; allocation < call.end; allocation++)
        if (is_result(allocation)) {
            largest = WO_MAX(largest, allocation->size);
            results++;
        }
    for (wo_allocation_row *allocation = call.begin; allocation < call.end; allocation++)
        layers += is_workspace(allocation, largest);
    /* Without oneDNN the CPU keeps tensors for each time step, and no workspace. */
    if (!layers || results > WO_FIT_LSTM_LAYER_RESULTS * layers) return false;
    for (wo_allocation_row *allocation = call.begin; allocation < call.end; allocation++)
        if (is_workspace(allocation, largest))
            allocation->size = allocation->size / 15 * FIFTEENTHS[reading];
    return true;
}

/* On CUDA an optimizer works on all parameters at once. Where the CPU's loop makes temporaries on
 * some line, it makes one for each parameter, and has them all until the step ends. */
static bool widen_optimizer(operation step, const wo_calls *calls, wo_reading reading) {
    wo_map first_sites = {0};
    int64_t last = step.end[-1].born;
    for (wo_allocation_row *allocation = step.begin; allocation < step.end; allocation++) {
        if (!(wo_call_kind(calls, allocation->site) & WO_CALL_SINGLE_TENSOR) ||
            allocation->role != WO_PART_TEMPORARIES || allocation->size <= SCALAR_BYTES)
            continue;
        uint64_t *site =
            wo_map_slot(&first_sites, wo_map_get(&calls->lines, (uint64_t)allocation->site));
        if (!*site) *site = (uint64_t)allocation->site;
        if (reading == WO_LOW) continue; /* the program may have said foreach=False */
        if (*site == (uint64_t)allocation->site)
            allocation->freed = WO_MAX(allocation->freed, last);
        else
            leave_out(allocation);
    }
    bool found = first_sites.len;
    wo_map_free(&first_sites);
    return found;
}

static bool continues(const wo_allocation_row *first, const wo_allocation_row *allocation) {
    if (first->flags & WO_BLOCK_OPTIMIZER) return allocation->flags & WO_BLOCK_OPTIMIZER;
    return allocation->operation == first->operation && allocation->site == first->site;
}

static unsigned correct(wo_plan *plan, operation call, const wo_calls *calls, wo_reading reading) {
    unsigned kind = wo_call_kind(calls, call.begin->site);
    if (call.begin->flags & WO_BLOCK_OPTIMIZER)
        return widen_optimizer(call, calls, reading) ? WO_FOR_FOREACH : 0;
    if (kind & WO_CALL_DROPOUT) return shrink_mask(call, reading) ? WO_FOR_DROPOUT : 0;
    if (kind & WO_CALL_ATTENTION) return fuse_attention(plan, call) ? WO_FOR_ATTENTION : 0;
    if (kind & WO_CALL_LSTM) return shrink_lstm(call, reading) ? WO_FOR_RECURRENT : 0;
    return kind & WO_CALL_CONVOLUTION ? WO_FOR_CONVOLUTION : 0;
}

void wo_correct_kernels(wo_plan *plan, const wo_calls *calls, wo_reading reading) {
    for (size_t begin = 0, end = 0; begin < plan->allocations.len; begin = end) {
        wo_allocation_row *allocations = plan->allocations.at;
        for (end++;
             end < plan->allocations.len && continues(&allocations[begin], &allocations[end]);)
            end++;
        plan->corrections |=
            correct(plan, (operation){allocations + begin, allocations + end}, calls, reading);
    }
}
