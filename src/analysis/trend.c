#include "analysis/trend.h"

#include "analysis/thresholds.h"
#include "base/alloc.h"
#include "recording/schema.h"

/* A high-water mark that was jumped to rather than climbed. If it does not last it is forgotten, or
 * one spike would hide every slow leak beneath it. */
static bool is_passing_spike(const wo_trend *trend, int64_t level) {
    if (trend->len < 2) return false;
    const wo_high_water_mark *top = &trend->marks[trend->len - 1];
    int64_t jump = top->level - top[-1].level;
    if (level >= top->level - jump / WO_SPIKE_FALL_DIVISOR) return false;
    return trend->len == 2 || jump > WO_SPIKE_RATIO * (top[-1].level - top[-2].level);
}

/* Drops every other high-water mark of the older two thirds. */
static void thin(wo_trend *trend) {
    size_t kept = 1;
    for (size_t i = 1; i < trend->len; i++) {
        wo_high_water_mark *mark = &trend->marks[i];
        if (i % 2 && i < 2 * WO_MARKS / 3)
            mark[1].pause = WO_MAX(mark[1].pause, mark->pause);
        else
            trend->marks[kept++] = *mark;
    }
    trend->len = kept;
}

void wo_trend_add(wo_trend *trend, int64_t iteration, int64_t level, int64_t quantum) {
    while (is_passing_spike(trend, level)) trend->len--;
    if (!trend->len || (trend->len == 1 && level < trend->marks[0].level)) {
        trend->marks[0] = (wo_high_water_mark){.iteration = iteration, .level = level};
        trend->len = 1;
        return;
    }
    wo_high_water_mark top = trend->marks[trend->len - 1];
    int64_t climb = top.level - trend->marks[trend->len > 2].level;
    if (level < top.level - climb / WO_FALL_DIVISOR - quantum) {
        trend->falls += !trend->fallen;
        trend->fallen = true;
    } else if (level >= top.level - climb / WO_RECOVERY_DIVISOR) {
        trend->fallen = false;
    }
    if (level < top.level + quantum) return;
    if (trend->len == WO_MARKS) thin(trend);
    trend->marks[trend->len++] =
        (wo_high_water_mark){top.ordinal + 1, iteration, level, iteration - top.iteration};
}

/* The longest wait for a new high among the first `count` high-water marks, leaving out the start
 * of the climb. */
static int64_t usual_pause(const wo_trend *trend, size_t count) {
    int64_t longest = 1;
    for (size_t i = 0; i < count; i++)
        if (trend->marks[i].ordinal > wo_trend_height(trend) / WO_WARM_UP_DIVISOR)
            longest = WO_MAX(longest, trend->marks[i].pause);
    return longest;
}

bool wo_trend_resumed(const wo_trend *trend) {
    if (trend->len < 4) return false;
    const wo_high_water_mark *top = &trend->marks[trend->len - 1];
    return top->pause > WO_RESUMED_RECENT_RATIO * WO_MAX(top[-1].pause, top[-2].pause) &&
           top->pause > WO_RESUMED_USUAL_RATIO * usual_pause(trend, trend->len - 1);
}

bool wo_trend_is_brisk(const wo_trend *trend) {
    if (trend->len <= WO_LATE_MARKS) return false;
    const wo_high_water_mark *top = &trend->marks[trend->len - 1];
    return !wo_more_than(top->iteration - top[2 - WO_LATE_MARKS].iteration, WO_BRISK_SHARE,
                         top->iteration - trend->marks[0].iteration);
}

wo_verdict wo_trend_judge(const wo_trend *trend, int64_t last_iteration) {
    if (trend->len <= WO_LATE_MARKS || wo_trend_height(trend) < WO_GROWTH_MARKS)
        return (wo_verdict){.course = WO_FLAT};
    const wo_high_water_mark *top = &trend->marks[trend->len - 1];
    double end = (double)last_iteration;
    double length = end - (double)trend->marks[0].iteration;
    double wait = end - (double)top->iteration;
    /* Noise sets 0.7 records in the second half of any series. A long one can afford more proof. */
    int late = WO_LATE_MARKS + (length > WO_SHORT_LOOP_LENGTH && trend->len > WO_LATE_MARKS + 1);
    bool steady = end - (double)top[1 - late].iteration <= WO_LATE_SHARE * length;
    double pause = (double)usual_pause(trend, trend->len);
    bool recent = wait <= WO_MAX(WO_PAUSE_RATIO * pause, WO_END_SHARE * length);
    if (!steady || !recent) return (wo_verdict){.course = trend->falls ? WO_RELEASED : WO_SETTLED};

    const wo_high_water_mark *from = top - WO_MIN(WO_RATE_MARKS, trend->len - 2);
    double iterations = (double)top->iteration - (double)from->iteration;
    double rise = (double)top->level - (double)from->level;
    return (wo_verdict){.course = WO_RISING, .rate = rise / WO_MAX(iterations, 1)};
}

bool wo_trend_leaps(const wo_trend *trend, int metric, int64_t last_iteration) {
    wo_high_water_mark top = wo_trend_top(trend);
    double floor = (double)trend->marks[0].level, rise = (double)top.level - floor;
    double leaps = (double)top.ordinal;
    if (leaps < 1 || top.iteration != last_iteration ||
        leaps < WO_LEAP_ITERATION_SHARE * ((double)last_iteration - 1))
        return false;
    if (metric == WO_METRIC_HOST) return rise >= leaps * WO_HOST_LEAP;
    return metric == WO_METRIC_TENSORS &&
           (rise >= WO_LEAP_SHARE * floor || (leaps > 1 && rise >= leaps * WO_TENSOR_LEAP));
}
