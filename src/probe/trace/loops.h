/* What is measured at each pass of a loop, and when that makes a census due. Records are never
 * freed. One is written under its `lock`, which a pass only tries: threads in the same loop skip a
 * measurement rather than wait. */
#ifndef WO_LOOPS_H
#define WO_LOOPS_H

#include "probe/trace/state.h"

#include "analysis/trend.h"
#include "probe/trace/sites.h"

/* A loop at a site with any of these is a part of a step, and never the step. */
enum {
    WO_INNER_FLAGS = WO_SITE_FORWARD | WO_SITE_OPTIMIZER | WO_SITE_IMPORT | WO_SITE_COPY |
    WO_SITE_LOADING
};

typedef struct {
    wo_trend trends[WO_GAUGES];
    int64_t census_height[WO_GAUGES]; /* each trend's at the last census */
} wo_gauges;

/* The counters of a thread, and the clocks, at some pass. */
typedef struct {
    long work, backwards, retains, tick, us;
    uint64_t sequence;
} wo_mark;

typedef struct wo_loop {
    wo_lock lock;
    wo_loop_row row;
    wo_range range;
    uint32_t code;
    struct wo_loop *parent;
    wo_gauges *gauges; /* NULL for an inner loop */
    bool runs_user_code;

    uint64_t run_key;
    long run_pass;
    wo_mark life_start, run_start, last;
    long steps_at_start; /* the whole process's, at the first pass */
    long pass_start, pass_high;
    long leg_tensors, leg_host; /* at the last of three looks early in the run */
    bool rose_on_each_leg;
    unsigned long_graph_checks;
    long censuses, census_gap, resumptions;
    long next_slow_pass;
} wo_loop;

/* The loop with that index in the frame at `level` of the thread's stack has made a pass. */
void wo_loop_pass(wo_thread *thread, int level, int index);
/* Enters the reading of a gauge that could not be taken inside a hook. */
void wo_loop_measure(wo_thread *thread, wo_loop *loop, int gauge, long level, long quantum);
/* Moves the loop's next census further off. */
void wo_loop_had_census(wo_loop *loop);

/* The innermost recorded loop around the site's own line, or NULL. */
wo_loop *wo_loop_at_site(uint32_t site);
/* The innermost loop of the whole stack that runs a model, or else its outermost; or NULL. */
wo_loop *wo_step_at_site(uint32_t site);
/* Ids count from 1. */
wo_loop *wo_loop_at(long id);
long wo_loop_count(void);
void wo_loops_clear(void);

#endif
