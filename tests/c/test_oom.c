/* The causes of an out-of-memory error: from bare figures, and as a recording's report names them.
 */
#include "analysis/oom.h"
#include "builder.h"

/* A GPU of 10,000 MiB that this process has filled with tensors. */
static wo_oom_figures full_gpu(void) {
    wo_oom_figures figures = wo_oom_unknown(WO_OOM_ON_GPU);
    figures.requested = 200 * WO_MIB;
    figures.capacity = 10000 * WO_MIB;
    figures.free = 100 * WO_MIB;
    figures.process = 9900 * WO_MIB;
    figures.reserved = figures.allocated = 9500 * WO_MIB;
    return figures;
}

#define assert_cause(figures, cause) \
    assert_int_equal(wo_oom_judge(&(figures)).causes[0], WO_OOM_##cause)

TEST(a_request_is_judged_by_its_size) {
    wo_oom_figures figures = full_gpu();
    figures.requested = 2500 * WO_MIB - 1;
    assert_cause(figures, FULL);
    figures.requested++;
    assert_cause(figures, LARGE_REQUEST);
    figures.requested = figures.capacity;
    assert_cause(figures, LARGE_REQUEST);
    figures.requested++;
    assert_cause(figures, OVER_CAPACITY);
    figures.requested = 10 * figures.capacity;
    assert_cause(figures, OVER_CAPACITY);
    figures.requested += 10;
    assert_cause(figures, BAD_SIZE);
}

TEST(without_a_capacity_only_the_place_or_a_huge_request_tells) {
    wo_oom_figures figures = wo_oom_unknown(WO_OOM_ON_GPU);
    assert_cause(figures, UNTOLD);
    figures.place = WO_OOM_IN_DRIVER;
    assert_cause(figures, OUTSIDE);
    figures.place = WO_OOM_ON_HOST;
    figures.requested = 1024 * WO_GIB - 1;
    assert_cause(figures, HOST);
    figures.requested++;
    assert_cause(figures, BAD_SIZE);
}

TEST(fragments_count_over_a_tenth_of_the_gpu_if_they_would_have_made_room) {
    wo_oom_figures figures = full_gpu();
    figures.allocated -= 1000 * WO_MIB;
    assert_cause(figures, FULL);
    figures.allocated--;
    assert_cause(figures, FRAGMENTATION);
    figures.requested = 1100 * WO_MIB + 1;
    assert_cause(figures, FRAGMENTATION);
    figures.requested++;
    assert_cause(figures, FULL);
}

TEST(other_processes_get_what_this_one_and_its_context_leave) {
    wo_oom_figures figures = full_gpu();
    figures.reserved = figures.allocated = 7900 * WO_MIB - WO_GIB + 1000 * WO_MIB;
    figures.process = WO_OOM_UNKNOWN;
    assert_cause(figures, FULL);
    figures.reserved = --figures.allocated;
    assert_cause(figures, OTHER_PROCESSES);
    figures.process = 8900 * WO_MIB;
    assert_cause(figures, FULL);
    figures.process--;
    assert_cause(figures, OTHER_PROCESSES);
}

TEST(another_library_counts_over_a_quarter_of_the_gpu) {
    wo_oom_figures figures = full_gpu();
    figures.reserved = figures.allocated = 7400 * WO_MIB;
    assert_cause(figures, FULL);
    figures.reserved = --figures.allocated;
    assert_cause(figures, OTHER_LIBRARY);
}

TEST(a_gpu_with_room_refused_or_the_fraction_did) {
    wo_oom_figures figures = full_gpu();
    figures.free = 1200 * WO_MIB;
    figures.process = figures.reserved = figures.allocated = 8800 * WO_MIB;
    assert_cause(figures, FULL);
    figures.free++;
    assert_cause(figures, REFUSED);
    figures.allowed = 9016 * WO_MIB;
    assert_cause(figures, REFUSED);
    figures.allowed--;
    assert_cause(figures, FRACTION);
}

TEST(rounding_alone_is_no_overcommitment) {
    wo_oom_figures figures = full_gpu();
    figures.reserved = figures.allocated = 9916 * WO_MIB;
    assert_cause(figures, FULL);
    figures.reserved++;
    assert_cause(figures, OVERCOMMITTED);
}

TEST(several_causes_come_largest_first) {
    wo_oom_figures figures = full_gpu();
    figures.process = figures.reserved = 7900 * WO_MIB;
    figures.allocated = 4900 * WO_MIB;
    figures.grew = true;
    wo_oom_verdict verdict = wo_oom_judge(&figures);
    const wo_oom_cause expected[] = {WO_OOM_GROWTH, WO_OOM_FRAGMENTATION, WO_OOM_OTHER_PROCESSES};
    assert_int_equal(verdict.cause_count, WO_COUNT(expected));
    assert_memory_equal(verdict.causes, expected, sizeof expected);
}

/* The same GPU, in a recording. */
static wo_oom_row *add_error(void) {
    wo_oom_figures figures = full_gpu();
    WO_PUSH(job.recording.ooms, (wo_oom_row){.count = 1,
                                             .device = 1,
                                             .site = MADE_SITE,
                                             .loop = 1,
                                             .requested = figures.requested,
                                             .allocated = figures.allocated,
                                             .reserved = figures.reserved,
                                             .capacity = figures.capacity,
                                             .free = figures.free,
                                             .process_bytes = figures.process});
    return job.recording.ooms.at;
}

static void check_error(const char *cause, int64_t line) {
    const wo_finding *finding = first_finding();
    assert_int_equal(finding->kind, WO_OUT_OF_MEMORY);
    assert_string_equal(finding->cause, cause);
    assert_int_equal(finding->blame.line, line);
}

TEST(a_recorded_error_has_one_cause) {
    start();
    wo_oom_row *error = add_error();
    check_error("step-too-large", MADE_LINE);
    error->reserved = error->allocated = 5000 * WO_MIB; /* another library has no name here */
    check_error("step-too-large", MADE_LINE);
    error->process_bytes = 5400 * WO_MIB;
    check_error("other-process", MADE_LINE);
    error->allocated = 100 * WO_MIB;
    check_error("fragmentation", MADE_LINE);
    error->requested = error->capacity + 1;
    check_error("absurd-request", MADE_LINE);
}

TEST(growth_is_the_cause_from_a_quarter_of_what_is_allocated) {
    start_leak(20 * WO_MIB, 0);
    wo_oom_row *error = add_error();
    error->allocated = 8000 * WO_MIB;
    check_error("growth", WATCHED_LINE);
    error->allocated++;
    check_error("fragmentation", MADE_LINE);
}

TEST(growth_gives_way_to_processes_that_hold_more_than_this_one) {
    start_leak(20 * WO_MIB, 0);
    wo_oom_row *error = add_error();
    error->process_bytes = error->reserved = error->allocated = 4950 * WO_MIB;
    check_error("growth", WATCHED_LINE);
    error->allocated--;
    check_error("other-process", MADE_LINE);
    error->requested = 2 * error->capacity;
    check_error("absurd-request", MADE_LINE);
}

TEST(growth_with_no_trend_yet_shows_in_the_ages_of_its_tensors) {
    start();
    job.snapshot->reason = WO_FOR_OOM;
    job.snapshot->run_iteration = 16;
    wo_holder_row *holder = add_holder("kept[*]", 95 * WO_MIB, 0);
    holder->tensor_iterations = 4;
    add_error();
    check_error("growth", WATCHED_LINE);
    holder->tensor_iterations = 3;
    check_error("step-too-large", MADE_LINE);
    assert_non_null(first_finding()->holder);
    holder->tensor_iterations = 4;
    holder->sum[WO_SUM_TENSOR_BYTES]--;
    check_error("step-too-large", MADE_LINE);
}

TEST(a_limit_stands_for_the_gpu) {
    start();
    wo_oom_row *error = add_error();
    error->capped = 1;
    job.process->limit = 1000 * WO_MIB;
    error->process_bytes = error->reserved = error->allocated = 900 * WO_MIB;
    check_error("step-too-large", MADE_LINE);
    error->allocated -= error->requested;
    check_error("fragmentation", MADE_LINE);
    error->requested = job.process->limit + 1;
    check_error("absurd-request", MADE_LINE);
}

TEST(fragments_are_seen_under_the_programs_own_limit_or_with_no_driver) {
    start();
    wo_oom_row *error = add_error();
    error->free = 6000 * WO_MIB;
    error->process_bytes = error->reserved = error->allocated = 1000 * WO_MIB;
    check_error("step-too-large", MADE_LINE); /* not the other processes' 3,000 MiB */
    error->allocated -= error->requested;
    check_error("fragmentation", MADE_LINE);
    error->capacity = error->free = error->process_bytes = 0;
    check_error("fragmentation", MADE_LINE);
    error->allocated++;
    check_error("step-too-large", MADE_LINE);
}

TEST(the_programs_own_cap_is_the_cause_unless_fragments_or_growth_reached_it) {
    start_leak(WO_MIB, 0);
    wo_oom_row *error = add_error();
    error->free = 6000 * WO_MIB;
    error->allowed = error->process_bytes = error->reserved = error->allocated = 1000 * WO_MIB;
    check_error("fraction", MADE_LINE);
    error->capped = 1;
    job.process->limit = 2000 * WO_MIB;
    check_error("fraction", MADE_LINE);
    error->allocated -= error->requested;
    check_error("fragmentation", MADE_LINE);
    error->allowed = error->reserved = error->allocated = 400 * WO_MIB;
    check_error("growth", WATCHED_LINE);
}

TEST(what_is_unused_in_private_pools_is_no_fragment) {
    start();
    wo_oom_row *error = add_error();
    error->allocated = 5000 * WO_MIB;
    error->private_pools = 2250 * WO_MIB;
    check_error("private-pools", MADE_LINE);
    error->private_pools--;
    check_error("fragmentation", MADE_LINE);
}

TEST(an_error_of_cudas_own_is_judged_only_on_a_gpu_that_is_full) {
    start_leak(20 * WO_MIB, 0);
    wo_oom_row *error = add_error();
    error->outside = 1;
    error->requested = 0;
    check_error("outside-allocator", MADE_LINE);
    error->allocated = 2000 * WO_MIB;
    check_error("growth", WATCHED_LINE);
    error->process_bytes = error->reserved = error->allocated = 0;
    check_error("other-process", MADE_LINE);
    error->free = WO_GIB;
    check_error("outside-allocator", MADE_LINE);
    error->capacity = error->free = 0;
    check_error("outside-allocator", MADE_LINE);
}

TEST(weights_that_fill_the_device_are_no_growth_unless_the_loop_runs_them) {
    start_leak(90 * WO_MIB, 0);
    wo_oom_row *error = add_error();
    *job.device = (wo_device_row){.device = 1, .peak = error->allocated};
    WO_PUSH(job.recording.shares,
            (wo_breakdown_row){.device = 1, .part = WO_PART_PARAMETERS, .bytes = 8550 * WO_MIB});
    check_error("model-too-large", MADE_LINE);
    assert_null(first_finding()->holder);
    error->requested = 3000 * WO_MIB; /* this may be data */
    check_error("growth", WATCHED_LINE);
    job.made->high = 951 * WO_MIB;
    check_error("model-too-large", MADE_LINE);
    error->work = 1;
    check_error("growth", WATCHED_LINE);
    error->work = 0;
    job.recording.shares.at[0].bytes--;
    check_error("growth", WATCHED_LINE);
}

TEST(a_trickle_is_not_blamed_for_what_a_flood_has_filled) {
    start_leak(0, 1000);
    job.process->state = WO_DIED_OF_MEMORY;
    job.process->memory_free = WO_MIB;
    assert_kinds("values-kept");
    rise(WO_METRIC_TENSORS, WO_MIB);
    assert_kinds("small-values");
    job.device->device = 1;
    job.process->memory_free = WO_GIB;
    job.process->limit = job.device->peak;
    assert_kinds("small-values");
}

TEST(ranks_that_fail_on_one_line_share_a_finding_only_if_the_cause_is_the_same) {
    start();
    wo_oom_row other = *add_error();
    wo_recording ranks[] = {job.recording, job.recording};
    ranks[1].ooms.at = &other;
    assert_int_equal(diagnose_all(ranks, 2)->len, 1);
    other.process_bytes = other.reserved = other.allocated = 1000 * WO_MIB;
    assert_int_equal(diagnose_all(ranks, 2)->len, 2);
}

TEST(the_host_has_what_is_allocated_and_what_is_free) {
    start_leak(WO_MIB, 0);
    wo_oom_row *error = add_error();
    *error = (wo_oom_row){.count = 1, .site = MADE_SITE, .allocated = WO_GIB, .free = WO_GIB};
    error->requested = 2 * WO_GIB;
    check_error("step-too-large", MADE_LINE);
    error->requested++;
    check_error("absurd-request", MADE_LINE);
    error->requested = error->allocated = 400 * WO_MIB;
    check_error("growth", WATCHED_LINE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_is_judged_by_its_size),
        cmocka_unit_test(without_a_capacity_only_the_place_or_a_huge_request_tells),
        cmocka_unit_test(fragments_count_over_a_tenth_of_the_gpu_if_they_would_have_made_room),
        cmocka_unit_test(other_processes_get_what_this_one_and_its_context_leave),
        cmocka_unit_test(another_library_counts_over_a_quarter_of_the_gpu),
        cmocka_unit_test(a_gpu_with_room_refused_or_the_fraction_did),
        cmocka_unit_test(rounding_alone_is_no_overcommitment),
        cmocka_unit_test(several_causes_come_largest_first),
        cmocka_unit_test(a_recorded_error_has_one_cause),
        cmocka_unit_test(growth_is_the_cause_from_a_quarter_of_what_is_allocated),
        cmocka_unit_test(growth_gives_way_to_processes_that_hold_more_than_this_one),
        cmocka_unit_test(growth_with_no_trend_yet_shows_in_the_ages_of_its_tensors),
        cmocka_unit_test(a_limit_stands_for_the_gpu),
        cmocka_unit_test(fragments_are_seen_under_the_programs_own_limit_or_with_no_driver),
        cmocka_unit_test(the_programs_own_cap_is_the_cause_unless_fragments_or_growth_reached_it),
        cmocka_unit_test(what_is_unused_in_private_pools_is_no_fragment),
        cmocka_unit_test(an_error_of_cudas_own_is_judged_only_on_a_gpu_that_is_full),
        cmocka_unit_test(weights_that_fill_the_device_are_no_growth_unless_the_loop_runs_them),
        cmocka_unit_test(a_trickle_is_not_blamed_for_what_a_flood_has_filled),
        cmocka_unit_test(ranks_that_fail_on_one_line_share_a_finding_only_if_the_cause_is_the_same),
        cmocka_unit_test(the_host_has_what_is_allocated_and_what_is_free),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
