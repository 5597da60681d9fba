#include "probe/tracking/loops.h"

#include "probe/output/gaps.h"

#include "analysis/thresholds.h"
#include "probe/compat/cpython/names.h"
#include "probe/compat/torch/accelerators.h"
#include "probe/hooks/audit.h"
#include "probe/hooks/cuda.h"
#include "probe/output/recording_state.h"

/* Each GPU as a recording that started late found it. */
static struct {
    long unseen, peak;
} at_start[WO_DEVICES];

static struct {
    long peak, unseen, rises, quiet_checks;
} pinned;

static void add_gap(wo_gap_row gap) {
    WO_EACH (known, wo_output.gaps)
        if (known->kind == gap.kind && known->device == gap.device && known->name == gap.name) {
            known->bytes = WO_MAX(known->bytes, gap.bytes);
            return;
        }
    WO_PUSH(wo_output.gaps, gap);
}

static int followed_gpus(void) { return WO_MIN(wo_gpu_count(), WO_DEVICES - 1); }

static bool has_counters(const char *allocator) {
    return !allocator || strcmp(allocator, WO_ASYNC_ALLOCATOR) == 0;
}

void wo_gaps_begin(void) {
    memset(at_start, 0, sizeof at_start);
    memset(&pinned, 0, sizeof pinned);
    for (int index = has_counters(wo_other_gpu_allocator()) ? followed_gpus() : 0; index--;) {
        wo_gpu_counters counters = wo_read_gpu_counters(index);
        at_start[index].unseen =
            counters.allocated - WO_LOAD(wo_probe.ledger.devices[index + 1].live);
        at_start[index].peak = counters.peak;
    }
}

/* The allocator reports a block while it has its lock, and reading its counters takes that too.
 * They equal the ledger unless another thread came between the two readings. */
static long disagreement(int index) {
    wo_device *device = &wo_probe.ledger.devices[index + 1];
    long tick = WO_LOAD(wo_probe.ledger.tick), live = WO_LOAD(device->live);
    wo_gpu_counters counters = wo_read_gpu_counters(index);
    long known = at_start[index].unseen;
    long at_peak =
        counters.peak > at_start[index].peak ? counters.peak - WO_LOAD(device->peak) - known : 0;
    if (counters.allocated < 0 || tick != WO_LOAD(wo_probe.ledger.tick) ||
        live != WO_LOAD(device->live))
        return at_peak;
    return WO_MAX(at_peak, WO_MAX(counters.allocated - live - known, live - counters.allocated));
}

static void check_gpus(void) {
    int count = followed_gpus();
    const char *allocator = count ? wo_other_gpu_allocator() : NULL;
    for (int index = 0; index < count; index++) {
        if (!wo_gpu_is_in_use(index)) continue;
        long bytes = has_counters(allocator) ? disagreement(index) : 0;
        if (allocator && !wo_follows_allocator(allocator))
            add_gap((wo_gap_row){WO_GAP_ALLOCATOR, index + 1, wo_intern(&wo_output, allocator), 0});
        else if (bytes >= WO_UNSEEN_BYTES)
            add_gap((wo_gap_row){WO_GAP_TOTALS, index + 1, 0, bytes});
    }
}

static void add_device(const char *kind) {
    add_gap((wo_gap_row){.kind = WO_GAP_DEVICE, .name = wo_intern(&wo_output, kind)});
}

void wo_find_gaps(void) {
    unsigned gaps = wo_missing_hooks() | (wo_loops_overflowed() ? 1U << WO_GAP_LOOPS : 0);
    if (!wo_gpu_count()) gaps &= ~(1U << WO_GAP_ERROR_HOOK);
    for (int kind = 0; gaps >> kind; kind++)
        if (gaps >> kind & 1) add_gap((wo_gap_row){.kind = kind});
    check_gpus();
    for (const char *const *kind = wo_started_accelerators(); *kind; kind++) add_device(*kind);
    bool rises = pinned.rises >= WO_PINNED_RISES && pinned.quiet_checks < WO_PINNED_RISES;
    wo_output_process()->rising_pinned = rises ? pinned.peak : 0;
}

void wo_check_pinned_memory(void) {
    long peak = wo_gpu_count() ? wo_pinned_peak() : 0;
    long unseen = peak - wo_pinned_bytes_seen();
    pinned.quiet_checks = unseen > pinned.unseen ? 0 : pinned.quiet_checks + 1;
    pinned.rises += unseen > pinned.unseen;
    pinned.unseen = WO_MAX(pinned.unseen, unseen);
    pinned.peak = WO_MAX(pinned.peak, peak);
}

void wo_check_device_of(PyObject *parameter) {
    char name[WO_NAME_SIZE];
    const char *kind = wo_foreign_device(parameter, name, sizeof name);
    if (*kind) add_device(kind);
}
