/* The rules for PyTorch's own stores, oneDNN's cache and malloc's fragments. */
#include "builder.h"

/* Tensors that no object explains, 1 MiB an iteration, and a store that has `share` of them. */
static wo_holder_row *start_store(int root, double share) {
    wo_holder_row *lost = start_leak(WO_MIB, 0);
    lost->root = WO_ROOT_NONE;
    lost->path = lost->watched_site = 0;
    lost->storages = COMPARED;
    wo_holder_row *store = add_holder("the store", (int64_t)(share * WO_MIB), 0);
    store->root = root;
    store->watched_site = 0;
    store->storages = store->count = COMPARED;
    return store;
}

TEST(a_store_is_the_holder_if_emptying_it_frees_half_of_the_growth) {
    wo_holder_row *store = start_store(WO_ROOT_AUTOCAST, 0.5);
    assert_kinds("autocast-cache");
    assert_near(first_finding()->tensor_rate, WO_MIB / 2);
    store->root = WO_ROOT_TORCHSCRIPT;
    assert_kinds("scripts-kept");
    store->gain[WO_SUM_TENSOR_BYTES]--;
    assert_kinds("native-leak");
}

TEST(a_store_is_no_finding_unless_memory_keeps_rising) {
    start_store(WO_ROOT_AUTOCAST, 1);
    job.recording.marks.len = 0;
    assert_kinds("");
}

TEST(collectives_must_be_an_eighth_as_many_as_the_tensors) {
    wo_holder_row *store = start_store(WO_ROOT_COLLECTIVES, 1);
    store->storages = 80;
    assert_kinds("collectives-unwaited");
    store->count--;
    assert_kinds("native-leak");
}

static wo_resident_row *start_resident(int64_t growth) {
    start();
    WO_PUSH(job.recording.residents, (wo_resident_row){.loop = 1,
                                                       .iteration = ITERATIONS,
                                                       .resident = growth,
                                                       .idle = growth,
                                                       .kernel_site = MADE_SITE});
    return job.recording.residents.at;
}

TEST(fragments_count_from_64_mib_if_they_keep_rising) {
    wo_resident_row *row = start_resident(64 * WO_MIB);
    rise(WO_METRIC_IDLE, WO_MIB);
    assert_kinds("malloc-fragments");
    assert_int_equal(first_finding()->blame.line, LOOP_LINE);
    row->idle--;
    assert_kinds("");
    row->idle++;
    rise_until(WO_METRIC_IDLE, WO_MIB, ITERATIONS / 2);
    assert_kinds("");
}

TEST(fragments_must_be_eight_times_a_step_and_eight_times_what_stays) {
    wo_resident_row *row = start_resident(80 * WO_MIB);
    rise(WO_METRIC_IDLE, WO_MIB);
    row->working = row->live = 10 * WO_MIB;
    assert_kinds("malloc-fragments");
    row->working++;
    assert_kinds("");
    row->working--;
    row->live++;
    assert_kinds("");
}

TEST(fragments_are_blamed_on_small_results_and_give_way_to_a_leak) {
    start_resident(80 * WO_MIB);
    rise(WO_METRIC_IDLE, WO_MIB);
    add_holder("scores[*]", 256, 0)->storages = COMPARED;
    rise(WO_METRIC_TENSORS, 256);
    assert_kinds("malloc-fragments");
    assert_int_equal(first_finding()->blame.line, WATCHED_LINE);
    job.recording.holders.len = 0;
    add_holder("outputs[*]", WO_MIB, 0);
    rise(WO_METRIC_TENSORS, WO_MIB);
    assert_kinds("values-kept");
}

TEST(kernels_count_once_they_are_many_and_costly_and_still_being_made) {
    wo_resident_row *row = start_resident(128 * WO_MIB);
    row->kernels = 128;
    row->kernel_iteration = ITERATIONS / 2;
    assert_kinds("kernel-cache");
    assert_int_equal(first_finding()->blame.line, MADE_LINE);
    int64_t *const figures[] = {&row->kernels, &row->kernel_iteration, &row->resident};
    for (size_t i = 0; i < WO_COUNT(figures); i++) {
        --*figures[i];
        assert_kinds("");
        ++*figures[i];
    }
}

TEST(kernels_do_not_answer_for_pages_that_are_used_for_the_first_time) {
    wo_resident_row *row = start_resident(WO_GIB);
    row->idle = 0;
    row->kernels = 511;
    row->kernel_iteration = ITERATIONS;
    assert_kinds("");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_store_is_the_holder_if_emptying_it_frees_half_of_the_growth),
        cmocka_unit_test(a_store_is_no_finding_unless_memory_keeps_rising),
        cmocka_unit_test(collectives_must_be_an_eighth_as_many_as_the_tensors),
        cmocka_unit_test(fragments_count_from_64_mib_if_they_keep_rising),
        cmocka_unit_test(fragments_must_be_eight_times_a_step_and_eight_times_what_stays),
        cmocka_unit_test(fragments_are_blamed_on_small_results_and_give_way_to_a_leak),
        cmocka_unit_test(kernels_count_once_they_are_many_and_costly_and_still_being_made),
        cmocka_unit_test(kernels_do_not_answer_for_pages_that_are_used_for_the_first_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
