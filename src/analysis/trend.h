/* Tells growth from warm-up, noise and memory that is released again.
 *
 * A trend is the series of a metric's high-water marks. A leak adds high-water marks at a steady
 * pace. A warm-up or a filling buffer stops adding them, a sawtooth adds them only in its first
 * tooth, and noise adds them ever more rarely. It takes constant time and space, and it sees growth
 * that starts after a million flat iterations as promptly as at the start. A zeroed one is empty.
 */
#ifndef WO_ANALYSIS_TREND_H
#define WO_ANALYSIS_TREND_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { WO_MARKS = 48 };

typedef struct {
    int64_t ordinal; /* 0 is the floor */
    int64_t iteration, level;
    int64_t pause; /* the longest wait for a new high since the high-water mark before */
} wo_high_water_mark;

typedef struct {
    wo_high_water_mark marks[WO_MARKS]; /* older ones are thinned out */
    size_t len;
    int64_t falls; /* how often it dropped by half of all that it had climbed */
    bool fallen;
} wo_trend;

typedef enum { WO_FLAT, WO_SETTLED, WO_RELEASED, WO_RISING } wo_course;

typedef struct {
    wo_course course;
    double rate;   /* per iteration, lately; 0 unless rising */
    bool is_short; /* it rose only a few times, but by leaps */
} wo_verdict;

/* A level counts as a new high when it is `quantum` above the last. */
void wo_trend_add(wo_trend *trend, int64_t iteration, int64_t level, int64_t quantum);
/* Whether the newest high-water mark ended a wait far longer than those before it. */
bool wo_trend_resumed(const wo_trend *trend);
/* Whether its latest high-water marks came at a pace that noise would not keep up. */
bool wo_trend_is_brisk(const wo_trend *trend);
wo_verdict wo_trend_judge(const wo_trend *trend, int64_t last_iteration);
/* Whether nearly every iteration, however few, has added much to that metric. */
bool wo_trend_leaps(const wo_trend *trend, int metric, int64_t last_iteration);

static inline wo_high_water_mark wo_trend_top(const wo_trend *trend) {
    return trend->len ? trend->marks[trend->len - 1] : (wo_high_water_mark){0};
}

static inline int64_t wo_trend_height(const wo_trend *trend) { return wo_trend_top(trend).ordinal; }

#endif
