#include "probe/blame/resident.h"

#include <malloc.h>

#include "analysis/thresholds.h"
#include "probe/hooks/cpu_kernels.h"
#include "probe/output/recording_state.h"
#include "probe/tracking/metrics.h"

/* mallinfo() overflows at 2 GiB, and mallinfo2() needs glibc 2.33. The totals follow the arenas. */
static long malloc_free_bytes(void) {
    char *text = NULL;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    if (!stream) return 0;
    malloc_info(0, stream);
    const char *totals = fclose(stream) == 0 ? strstr(text, "</heap>\n<total") : NULL;
    const char *rest = totals ? strstr(totals, "type=\"rest\"") : NULL;
    const char *size = rest ? strstr(rest, "size=\"") : NULL;
    long bytes = size ? strtol(size + strlen("size=\""), NULL, 10) : 0;
    free(text);
    return bytes;
}

static wo_resident_row *row_of(const wo_loop *loop, int64_t resident, int64_t live) {
    WO_EACH (row, wo_output.residents)
        if (row->loop == loop->row.id) return row;
    WO_PUSH(wo_output.residents,
            (wo_resident_row){.loop = loop->row.id,
                              .resident_at_start = resident,
                              .live_at_start = live,
                              .tensors_at_start = wo_output_process()->cpu_in_loop,
                              .kernels_at_start = wo_cpu_kernel_count(),
                              .free_at_first = -1});
    return &WO_LAST(wo_output.residents);
}

/* How much of the CPU's memory a step takes and gives back. */
static int64_t working_bytes(const wo_loop *loop) {
    const wo_trend *trend = &loop->metrics->trends[WO_METRIC_WORKING];
    int64_t peak = WO_LOAD(wo_probe.ledger.devices[0].peak);
    return trend->len ? WO_MIN(wo_trend_top(trend).level, peak) : peak;
}

static void count_kernels(wo_resident_row *row) {
    int64_t kernels = wo_cpu_kernel_count() - row->kernels_at_start;
    if (kernels == row->kernels) return;
    row->kernels = kernels;
    row->kernel_iteration = row->iteration;
    /* OpenMP's threads have no Python stack. */
    uint32_t site = wo_cpu_kernel_site();
    if (site) row->kernel_site = site;
}

/* Pages that are used for the first time are resident but not free, and those that were trimmed
 * are free but not resident. Only what adds to both is idle. Asking malloc walks its lists, so that
 * waits until there is something to explain. */
void wo_examine_resident(wo_thread *thread, wo_loop *loop) {
    const wo_process_row *process = wo_output_process();
    if (!loop->metrics || process->simulated) return;
    int64_t live = process->cpu_in_loop + process->host_in_loop;
    wo_resident_row *row = row_of(loop, process->resident_in_loop, live);
    row->iteration = loop->row.iterations;
    row->resident = process->resident_in_loop;
    row->live = live;
    row->tensors = process->cpu_in_loop;
    row->working = working_bytes(loop);
    count_kernels(row);
    int64_t unexplained = row->resident - row->resident_at_start - (live - row->live_at_start);
    row->idle = 0;
    if (unexplained < WO_MAX(WO_IDLE_LOOK_BYTES, WO_IDLE_LOOK_RATIO * row->working)) return;
    int64_t free = malloc_free_bytes();
    if (row->free_at_first < 0) {
        row->free_at_first = free;
        row->unexplained_at_first = unexplained;
    }
    row->idle = WO_MIN(free, unexplained);
    wo_loop_measure(thread, loop, WO_METRIC_IDLE,
                    WO_MIN(free - row->free_at_first, unexplained - row->unexplained_at_first),
                    WO_IDLE_QUANTUM);
}
