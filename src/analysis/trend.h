/* Tells growth from warm-up, noise and memory that is released again.
 *
 * A trend is the staircase of a gauge's all-time highs. A leak adds stairs at a steady pace. A
 * warm-up or a filling buffer stops adding them, a sawtooth adds them only in its first tooth,
 * and noise adds them ever more rarely. It takes constant time and space, and it sees growth that
 * starts after a million flat passes as promptly as at the start. A zeroed one is empty. */
#ifndef WO_TREND_H
#define WO_TREND_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { WO_STAIRS = 48 };

typedef struct {
    int64_t ordinal; /* 0 is the floor */
    int64_t pass, level;
    int64_t pause; /* the longest wait for a new high since the stair before */
} wo_stair;

typedef struct {
    wo_stair stairs[WO_STAIRS]; /* older ones are thinned out */
    size_t len;
    int64_t falls; /* how often it dropped by half of all that it had climbed */
    bool fallen;
} wo_trend;

typedef enum { WO_FLAT, WO_SETTLED, WO_RELEASED, WO_RISING } wo_course;

typedef struct {
    wo_course course;
    double rate; /* per pass, lately; 0 unless rising */
} wo_verdict;

/* A level counts as a new high when it is `quantum` above the last. */
void wo_trend_add(wo_trend *trend, int64_t pass, int64_t level, int64_t quantum);
/* Whether the newest stair ended a wait far longer than those before it. */
bool wo_trend_resumed(const wo_trend *trend);
/* Whether its latest stairs came at a pace that noise would not keep up. */
bool wo_trend_is_brisk(const wo_trend *trend);
wo_verdict wo_trend_judge(const wo_trend *trend, int64_t last_pass);

static inline wo_stair wo_trend_top(const wo_trend *trend) {
    return trend->len ? trend->stairs[trend->len - 1] : (wo_stair){0};
}

static inline int64_t wo_trend_height(const wo_trend *trend) { return wo_trend_top(trend).ordinal; }

#endif
