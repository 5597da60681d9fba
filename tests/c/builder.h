/* Builds a recording in memory and runs the engine on it.
 *
 * start() makes that of a healthy job: train.py ran a training loop for 100 iterations and exited.
 * The heap was compared once, over 10 iterations. A test adds to `job`, or changes its rows, and
 * may ask for the result again after each change. Rows do not move while a table has at most 16. */
#ifndef WO_TEST_BUILDER_H
#define WO_TEST_BUILDER_H

#include "base/units.h"
#include "check.h"
#include "engine/finding.h"
#include "engine/report.h"

enum { ITERATIONS = 100, COMPARED = 10 };
/* The first sites, each with its line in train.py. The last two are inside the loop. */
enum { LOOP_SITE = 1, MADE_SITE, WATCHED_SITE };
enum { LOOP_LINE = 10, MADE_LINE, WATCHED_LINE };

typedef struct {
    wo_recording recording;
    wo_process_row *process;
    wo_loop_row *loop;
    wo_heap_snapshot_row *snapshot;
    wo_device_row *device;
    wo_site_row *made;
} test_job;

extern test_job job;

void start(void);
wo_text text(const char *string);
/* A line inside the loop. It is the user's own if the file is train.py. */
wo_site_row *add_site(const char *file, int64_t line, int64_t caller);
/* Replaces a metric of the first loop: it rises by `rate` an iteration until `end`, then stays. */
void rise_until(int metric, int64_t rate, int64_t end);
void rise(int metric, int64_t rate);
/* A list that has gained one item an iteration, of these bytes, at WATCHED_LINE. */
wo_holder_row *add_holder(const char *path, int64_t tensor_rate, int64_t host_rate);
/* Starts a job with one such list, and metrics that bear it out. */
wo_holder_row *start_leak(int64_t tensor_rate, int64_t host_rate);
/* Makes the loop one that runs a model and never calls backward(). */
void evaluate_only(void);

/* Each result lasts until the next call. */
const wo_findings *diagnose_all(const wo_recording *recordings, size_t count);
const wo_finding *first_finding(void);
/* The kinds of all findings and notes, in order, between spaces. */
const char *kinds(void);
/* The JSON report, with ' for each quotation mark. */
const char *report_for(wo_ending ending);
const char *report(void);

#define assert_kinds(expected) assert_string_equal(kinds(), (expected))
#define assert_near(figure, expected) assert_int_equal((int64_t)((figure) + 0.5), (expected))
#define assert_has(json, part) assert_non_null(strstr((json), (part)))
#define assert_lacks(json, part) assert_null(strstr((json), (part)))

#endif
