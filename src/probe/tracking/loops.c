#include "probe/tracking/loops.h"

#include "analysis/thresholds.h"

enum { MOST_LOOPS = 2048, MOST_MEASURED_LOOPS = 256 };

static wo_loop loops[MOST_LOOPS];
static wo_counter loop_count, measured_count;

wo_loop *wo_loop_at(long id) { return &loops[id - 1]; }

long wo_loop_count(void) { return loop_count; }

static wo_loop *record_for(uint32_t site_id, wo_code_loop *entry, bool inner) {
    const wo_site *site = wo_site_at(site_id);
    if (entry->records[inner]) return entry->records[inner];
    if (!wo_acquire(&wo_tables_lock)) return NULL;
    if (!entry->records[inner] && loop_count < MOST_LOOPS) {
        wo_loop *loop = &loops[loop_count];
        loop->text = entry;
        loop->code = site->code;
        loop->row =
            (wo_loop_row){.id = loop_count + 1,
                          .site = site_id,
                          .line = entry->range.line,
                          .last_line = entry->range.last_line,
                          .inner = inner,
                          .counts = entry == &wo_code_at(site->code)->calls ? WO_COUNTS_CALLS
                                                                            : WO_COUNTS_ITERATIONS};
        loop_count++;
        entry->records[inner] = loop;
    }
    wo_release(&wo_tables_lock);
    return entry->records[inner];
}

/* A thread's own function is called once, and that makes no loop. */
static wo_loop *repeated_calls(const wo_site *site) {
    wo_loop *calls = wo_is_handler(site) ? wo_code_at(site->code)->calls.records[0] : NULL;
    return calls && calls->row.iterations ? calls : NULL;
}

wo_loop *wo_loop_at_site(uint32_t site_id) {
    const wo_site *site = wo_site_at(site_id);
    const wo_code *code = wo_code_at(site->code);
    if (!code->searched) return NULL;
    int index = wo_code_loop_around(code, site->offset, site->offset);
    /* A handler's instructions lie apart from the loop, but its lines lie inside. */
    for (int i = 0; site->offset >= code->handlers && i < code->loop_count; i++)
        if (code->loops[i].range.line <= site->line) index = i;
    for (; index >= 0; index = code->loops[index].outer) {
        wo_loop *loop = code->loops[index].records[(site->flags & WO_INNER_FLAGS) != 0];
        if (loop) return loop;
    }
    return repeated_calls(site);
}

wo_loop *wo_loop_in_frame(const wo_thread *thread, int level, int index) {
    const wo_site *site = wo_site_at(thread->levels[level].site);
    wo_code *code = wo_code_at(site->code);
    wo_code_loop *entry = index == WO_HANDLER_CALLS ? &code->calls : &code->loops[index];
    return record_for(thread->levels[level].site, entry, site->flags & WO_INNER_FLAGS);
}

wo_loop *wo_loop_of_task(const wo_thread *thread) {
    if (!thread->task.frame) return NULL;
    return wo_code_at(wo_site_at(thread->levels[thread->task.level].site)->code)->calls.records[0];
}

wo_loop *wo_calls_of_frame(const wo_thread *thread, int level) {
    return repeated_calls(wo_site_at(thread->levels[level].site));
}

wo_loop *wo_loop_around_frame(const wo_thread *thread, int level) {
    while (level--) {
        const wo_level *frame = &thread->levels[level];
        const wo_code *code = wo_code_at(wo_site_at(frame->site)->code);
        int offset = frame->loop_offset;
        int index = code->searched ? wo_code_loop_around(code, offset, offset) : -1;
        if (index >= 0) return wo_loop_in_frame(thread, level, index);
        if (wo_calls_of_frame(thread, level)) return wo_calls_of_frame(thread, level);
    }
    return NULL;
}

wo_loop *wo_step_at_site(uint32_t site) {
    wo_loop *step = NULL;
    for (; site && !(step && wo_runs_model(&step->row)); site = wo_site_at(site)->parent) {
        wo_loop *loop = wo_loop_at_site(site);
        if (loop && !loop->row.inner && loop->row.iterations) step = loop;
    }
    return step;
}

bool wo_loop_gets_metrics(wo_loop *loop) {
    if (!loop->metrics && WO_ADD(measured_count, 1) <= MOST_MEASURED_LOOPS)
        loop->metrics = calloc(1, sizeof(wo_metrics));
    return loop->metrics;
}

bool wo_loops_overflowed(void) {
    for (const wo_loop *loop = loops; loop < loops + loop_count; loop++)
        if (!loop->row.inner && !loop->metrics && loop->row.iterations >= WO_JUDGED_ITERATIONS &&
            wo_runs_model(&loop->row))
            return true;
    return loop_count == MOST_LOOPS;
}

void wo_loops_clear(void) {
    measured_count = 0;
    for (wo_loop *loop = loops; loop < loops + loop_count; loop++) {
        wo_loop_row row = loop->row;
        row.inner &= !loop->layers.holds;
        free(loop->metrics);
        *loop = (wo_loop){.text = loop->text, .code = loop->code};
        loop->row = (wo_loop_row){.id = row.id,
                                  .site = row.site,
                                  .line = row.line,
                                  .last_line = row.last_line,
                                  .inner = row.inner,
                                  .counts = row.counts};
    }
}
