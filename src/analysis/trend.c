#include "analysis/trend.h"

#include "analysis/thresholds.h"
#include "base/alloc.h"

/* A stair that was jumped to rather than climbed. If it does not last it is forgotten, or one
 * spike would hide every slow leak beneath it. */
static bool is_passing_spike(const wo_trend *trend, int64_t level) {
    if (trend->len < 2) return false;
    const wo_stair *top = &trend->stairs[trend->len - 1];
    int64_t jump = top->level - top[-1].level;
    if (level >= top->level - jump / WO_SPIKE_FALL_DIVISOR) return false;
    return trend->len == 2 || jump > WO_SPIKE_RATIO * (top[-1].level - top[-2].level);
}

/* Drops every other stair of the older two thirds. */
static void thin(wo_trend *trend) {
    size_t kept = 1;
    for (size_t i = 1; i < trend->len; i++) {
        wo_stair *stair = &trend->stairs[i];
        if (i % 2 && i < 2 * WO_STAIRS / 3)
            stair[1].pause = WO_MAX(stair[1].pause, stair->pause);
        else
            trend->stairs[kept++] = *stair;
    }
    trend->len = kept;
}

void wo_trend_add(wo_trend *trend, int64_t pass, int64_t level, int64_t quantum) {
    while (is_passing_spike(trend, level)) trend->len--;
    if (!trend->len || (trend->len == 1 && level < trend->stairs[0].level)) {
        trend->stairs[0] = (wo_stair){.pass = pass, .level = level};
        trend->len = 1;
        return;
    }
    wo_stair top = trend->stairs[trend->len - 1];
    int64_t climb = top.level - trend->stairs[trend->len > 2].level;
    if (level < top.level - climb / WO_FALL_DIVISOR - quantum) {
        trend->falls += !trend->fallen;
        trend->fallen = true;
    } else if (level >= top.level - climb / WO_RECOVERY_DIVISOR) {
        trend->fallen = false;
    }
    if (level < top.level + quantum) return;
    if (trend->len == WO_STAIRS) thin(trend);
    trend->stairs[trend->len++] = (wo_stair){top.ordinal + 1, pass, level, pass - top.pass};
}

/* The longest wait for a new high among the first `count` stairs, leaving out the start of
 * the climb. */
static int64_t usual_pause(const wo_trend *trend, size_t count) {
    int64_t longest = 1;
    for (size_t i = 0; i < count; i++)
        if (trend->stairs[i].ordinal > wo_trend_height(trend) / WO_WARM_UP_DIVISOR)
            longest = WO_MAX(longest, trend->stairs[i].pause);
    return longest;
}

bool wo_trend_resumed(const wo_trend *trend) {
    if (trend->len < 4) return false;
    const wo_stair *top = &trend->stairs[trend->len - 1];
    return top->pause > WO_RESUMED_RECENT_RATIO * WO_MAX(top[-1].pause, top[-2].pause) &&
           top->pause > WO_RESUMED_USUAL_RATIO * usual_pause(trend, trend->len - 1);
}

bool wo_trend_is_brisk(const wo_trend *trend) {
    if (trend->len <= WO_LATE_STAIRS) return false;
    const wo_stair *top = &trend->stairs[trend->len - 1];
    return !wo_more_than(top->pass - top[2 - WO_LATE_STAIRS].pass, WO_BRISK_SHARE,
                         top->pass - trend->stairs[0].pass);
}

wo_verdict wo_trend_judge(const wo_trend *trend, int64_t last_pass) {
    if (trend->len <= WO_LATE_STAIRS || wo_trend_height(trend) < WO_GROWTH_STAIRS)
        return (wo_verdict){WO_FLAT, 0};
    const wo_stair *top = &trend->stairs[trend->len - 1];
    double end = (double)last_pass;
    double length = end - (double)trend->stairs[0].pass;
    double wait = end - (double)top->pass;
    /* Noise sets 0.7 records in the second half of any series. A long one can afford more proof. */
    int late = WO_LATE_STAIRS + (length > WO_SHORT_LIFE && trend->len > WO_LATE_STAIRS + 1);
    bool steady = end - (double)top[1 - late].pass <= WO_LATE_SHARE * length;
    double pause = (double)usual_pause(trend, trend->len);
    bool recent = wait <= WO_MAX(WO_PAUSE_RATIO * pause, WO_END_SHARE * length);
    if (!steady || !recent) return (wo_verdict){trend->falls ? WO_RELEASED : WO_SETTLED, 0};

    const wo_stair *from = top - WO_MIN(WO_RATE_STAIRS, trend->len - 2);
    double passes = (double)top->pass - (double)from->pass;
    double rise = (double)top->level - (double)from->level;
    return (wo_verdict){WO_RISING, rise / WO_MAX(passes, 1)};
}
