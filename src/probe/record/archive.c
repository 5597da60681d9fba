#include "probe/trace/state.h"

#include "probe/record/archive.h"

#include "probe/record/system.h"

/* A moment reads a file of the kernel's, so only a short run gets them in quick succession. */
enum { FIRST_INTERVAL_US = 10000, USUAL_INTERVAL_US = 160000, MOMENTS_PER_DOUBLING = 16 };
enum { MOST_MOMENTS = 512, CENSUSES_PER_LOOP = 6, MOST_CENSUSES = 64 };

wo_recording wo_archive;
static long started_us, interval_us;

wo_process_row *wo_archive_process(void) { return &wo_archive.processes.at[0]; }

void wo_archive_begin(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    wo_recording_free(&wo_archive);
    WO_PUSH(wo_archive.processes,
            (wo_process_row){.pid = getpid(),
                             .parent_pid = getppid(),
                             .rank = -1,
                             .started_ms = now.tv_sec * 1000 + now.tv_nsec / 1000000,
                             .forked = wo_probe.forked,
                             .limit = wo_probe.limit});
    started_us = wo_now_us();
    interval_us = FIRST_INTERVAL_US;
}

long wo_elapsed_us(void) { return wo_now_us() - started_us; }

#define DROP_ROWS(table, column, id)                            \
    do {                                                        \
        size_t kept = 0;                                        \
        WO_EACH (row, table)                                    \
            if (row->column != (id)) (table).at[kept++] = *row; \
        (table).len = kept;                                     \
    } while (0)

static bool is_needless(size_t index) {
    const wo_census_row *census = &wo_archive.censuses.at[index];
    int later = 0;
    for (const wo_census_row *next = census + 1; next <= &WO_LAST(wo_archive.censuses); next++)
        later += next->reason == census->reason &&
                 (next->loop == census->loop || census->reason >= WO_FOR_OOM);
    return later >= (census->reason >= WO_FOR_OOM ? 1 : CENSUSES_PER_LOOP) ||
           wo_archive.censuses.len - index > MOST_CENSUSES;
}

void wo_archive_prune(void) {
    for (size_t index = wo_archive.censuses.len; index--;) {
        if (!is_needless(index)) continue;
        int64_t id = wo_archive.censuses.at[index].id;
        DROP_ROWS(wo_archive.holders, census, id);
        DROP_ROWS(wo_archive.spans, census, id);
        DROP_ROWS(wo_archive.censuses, id, id);
    }
}

static void halve_timeline(void) {
    wo_moment_row *moments = wo_archive.moments.at;
    for (size_t i = 0; i < MOST_MOMENTS / 2; i++) {
        int64_t high = WO_MAX(moments[2 * i].tensors_high, moments[2 * i + 1].tensors_high);
        moments[i] = moments[2 * i + 1];
        moments[i].tensors_high = high;
    }
    wo_archive.moments.len = MOST_MOMENTS / 2;
    interval_us = WO_MAX(2 * interval_us, wo_elapsed_us() / MOST_MOMENTS);
}

long wo_archive_moment(void) {
    wo_ledger *ledger = &wo_probe.ledger;
    wo_moment_row now = {.elapsed_us = wo_elapsed_us(),
                         .tick = WO_LOAD(ledger->tick),
                         .tensors = wo_ledger_held(ledger),
                         .host = WO_LOAD(wo_probe.samples.bytes),
                         .resident = wo_resident_bytes()};
    now.tensors_high = WO_MAX(WO_LOAD(ledger->moment_high), now.tensors);
    WO_STORE(ledger->moment_high, now.tensors);
    for (long i = 1; i < WO_LOAD(ledger->device_count); i++)
        now.reserved += WO_LOAD(ledger->devices[i].reserved);
    if (wo_archive.moments.len == MOST_MOMENTS) halve_timeline();
    WO_PUSH(wo_archive.moments, now);
    if (interval_us < USUAL_INTERVAL_US && wo_archive.moments.len % MOMENTS_PER_DOUBLING == 0)
        interval_us *= 2;
    return interval_us;
}
