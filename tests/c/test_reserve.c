/* The rules for a reserve that grows by streams or by CUDA graphs. */
#include "builder.h"

/* Two readings ten iterations apart. Returns the second, which is still like the first. */
static wo_reserve_row *start_readings(void) {
    start();
    job.device->device = 1;
    wo_reserve_row row = {.loop = 1,
                          .iteration = 4,
                          .device = 1,
                          .streams = 4,
                          .streams_made = 4,
                          .stream_site = MADE_SITE,
                          .graph_site = MADE_SITE};
    WO_PUSH(job.recording.reserves, row);
    row.iteration += 10;
    WO_PUSH(job.recording.reserves, row);
    return &WO_LAST(job.recording.reserves);
}

static wo_reserve_row *start_streams(void) {
    wo_reserve_row *last = start_readings();
    last->streams = last->streams_made = 12;
    last->stream_bytes = 100 * WO_MIB;
    return last;
}

static wo_holder_row *start_graphs(void) {
    wo_reserve_row *last = start_readings();
    last->pools = 10;
    last->pool_bytes = 20 * WO_MIB;
    rise(WO_METRIC_RESERVE, 2 * WO_MIB);
    wo_holder_row *holder = add_holder("graphs[*]", 2 * WO_MIB, 0);
    holder->flags |= WO_HOLDER_POOLS;
    return holder;
}

TEST(many_new_streams_with_large_caches_are_a_finding) {
    start_streams();
    assert_kinds("stream-caches");
    assert_near(first_finding()->reserve_rate, 10 * WO_MIB);
    assert_int_equal(first_finding()->blame.line, MADE_LINE);
}

TEST(streams_that_are_few_or_old_or_nearly_empty_are_not) {
    start_streams()->streams--;
    assert_kinds("");
    start_streams()->streams_made = 4;
    assert_kinds("");
    start_streams()->stream_bytes = 63 * WO_MIB;
    assert_kinds("");
    start_streams();
    job.device->peak = 1001 * WO_MIB;
    assert_kinds("");
}

TEST(a_smaller_leak_beside_the_streams_is_still_named) {
    start_streams();
    rise(WO_METRIC_TENSORS, WO_MIB);
    add_holder("kept[*]", WO_MIB, 0);
    assert_kinds("stream-caches values-kept");
}

TEST(graphs_are_blamed_on_their_holder_or_else_their_capture) {
    wo_holder_row *holder = start_graphs();
    assert_kinds("cuda-graphs-kept");
    assert_int_equal(first_finding()->blame.line, WATCHED_LINE);
    assert_has(report(), "'caches':{'count':10,'bytes':20971520,'iteration':14}");
    holder->flags = 0;
    assert_int_equal(first_finding()->blame.line, MADE_LINE);
}

TEST(graphs_that_stop_growing_or_come_before_the_work_are_no_finding) {
    start_graphs();
    rise_until(WO_METRIC_RESERVE, 2 * WO_MIB, 30);
    assert_kinds("");
    start_graphs();
    WO_PUSH(job.recording.loops, (wo_loop_row){.id = 2, .iterations = 100, .last_tick = 2000});
    assert_kinds("collected");
}

TEST(a_rising_reserve_with_no_readings_is_a_gap) {
    start_graphs();
    assert_lacks(report(), "'kind':'reserve'");
    job.recording.reserves.len = 0;
    assert_has(report(), "'kind':'reserve'");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(many_new_streams_with_large_caches_are_a_finding),
        cmocka_unit_test(streams_that_are_few_or_old_or_nearly_empty_are_not),
        cmocka_unit_test(a_smaller_leak_beside_the_streams_is_still_named),
        cmocka_unit_test(graphs_are_blamed_on_their_holder_or_else_their_capture),
        cmocka_unit_test(graphs_that_stop_growing_or_come_before_the_work_are_no_finding),
        cmocka_unit_test(a_rising_reserve_with_no_readings_is_a_gap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
