/* Forecasts, the peak, and what the report says of the run as a whole. */
#include <signal.h>

#include "builder.h"
#include "engine/forecast.h"

static void check_forecast(const char *against, int64_t steps) {
    wo_forecast forecast = wo_forecast_for(first_finding());
    assert_string_equal(forecast.against, against);
    assert_near(forecast.steps, steps);
    assert_near(forecast.seconds, steps); /* each iteration took one */
}

TEST(the_forecast_is_against_whatever_runs_out_first) {
    start_leak(WO_MIB, 0);
    assert_null(wo_forecast_for(first_finding()).against);
    job.process->memory_free = 900 * WO_MIB;
    check_forecast("machine", 900);
    job.process->cgroup_bound = 1;
    check_forecast("cgroup", 900);
    job.process->limit = 2000 * WO_MIB;
    check_forecast("cgroup", 900);
    job.process->limit = 600 * WO_MIB;
    check_forecast("limit", 500);
    rise(WO_METRIC_WORKING, WO_MIB);
    check_forecast("limit", 250);
}

TEST(tensors_on_a_gpu_do_not_use_up_the_machine) {
    start_leak(WO_MIB, 0)->device = 1;
    *job.device = (wo_device_row){.device = 1,
                                  .peak = 100 * WO_MIB,
                                  .reserved = 150 * WO_MIB,
                                  .capacity = WO_GIB,
                                  .free = 300 * WO_MIB};
    job.process->memory_free = WO_MIB;
    check_forecast("card", 350);
}

TEST(the_forecast_follows_resident_memory_from_a_rise_of_64_mib) {
    start_leak(0, 64 * WO_KIB);
    job.process->memory_free = 640 * WO_MIB;
    for (int64_t i = 0; i <= 8; i++)
        WO_PUSH(job.recording.timeline,
                (wo_timeline_row){.tick = 125 * i, .resident = 16 * WO_MIB * i});
    check_forecast("machine", 500);
    WO_LAST(job.recording.timeline).resident--;
    check_forecast("machine", 10240);
}

TEST(growth_that_ends_by_itself_has_no_forecast) {
    start_leak(WO_MIB, 0)->root = WO_ROOT_LATE_CYCLE;
    job.process->limit = WO_GIB;
    assert_kinds("cycle-late");
    assert_has(report(), "'forecast':null");
}

static wo_breakdown_row *add_share(int64_t part, int64_t bytes, const char *module) {
    int64_t tracked = part == WO_PART_ACTIVATIONS ? bytes : 0;
    wo_breakdown_row share = {0, part, MADE_SITE, text(module), bytes, tracked, tracked};
    WO_PUSH(job.recording.shares, share);
    return &WO_LAST(job.recording.shares);
}

static void start_peak(void) {
    start();
    job.device->peak = 1000;
    add_share(WO_PART_PARAMETERS, 100, NULL);
    add_share(WO_PART_GRADIENTS, 90, NULL);
    add_share(WO_PART_OPTIMIZER, 200, NULL);
    add_share(WO_PART_INPUTS, 40, NULL);
    add_share(WO_PART_TEMPORARIES, 60, NULL);
    add_share(WO_PARTS + 3, 10, NULL); /* a part that a later version knows */
    add_share(WO_PART_ACTIVATIONS, 300, "Net.layers.0.linear");
    add_share(WO_PART_ACTIVATIONS, 200, "Net.layers.1.linear");
}

TEST(the_peak_is_split_by_part_line_and_module) {
    start_peak();
    const char *json = report();
    assert_has(json, "'parts':{'parameters':100,'gradients':90,'optimizer':200,'activations':500,"
                     "'inputs':40,'temporaries':60,'buckets':0,'other':10}");
    assert_has(json, "'lines':[{'file':'train.py','line':11,'function':'main','source':null,"
                     "'part':'activations','bytes':500}");
    assert_has(json, "'modules':[{'module':'Net.layers.0.linear','bytes':300}");
}

TEST(remedies_are_ranked_by_what_they_save) {
    start_peak();
    assert_has(report(),
               "'remedies':[{'kind':'smaller-batch','saves':300,'modules':null,'loop':null},"
               "{'kind':'checkpoint','saves':200,'modules':'Net.layers','loop':null},"
               "{'kind':'lighter-optimizer','saves':150,'modules':null,'loop':null}]");
    job.device->peak = 3000;
    assert_has(report(), "lighter-optimizer");
    job.device->peak++;
    assert_lacks(report(), "lighter-optimizer");
}

TEST(no_grad_is_advised_only_for_a_graph_that_no_backward_can_still_use) {
    start();
    job.device->peak = 1000;
    add_share(WO_PART_ACTIVATIONS, 800, "Net");
    assert_lacks(report(), "no-grad");
    wo_waste_row graph = {.kind = WO_WASTE_GRAPH, .bytes = 400};
    WO_PUSH(job.recording.peak_wastes, graph);
    job.recording.processes.at[0].state = WO_EXITED;
    assert_has(report(), "{'kind':'no-grad','saves':400");
    job.recording.processes.at[0].state = WO_RUNNING;
    assert_lacks(report(), "no-grad");
    WO_PUSH(job.recording.ooms, (wo_oom_row){.count = 1});
    WO_PUSH(job.recording.failures, (wo_failure_row){.trains = 1});
    assert_lacks(report(), "no-grad");
    assert_lacks(report(), "unused-graph");
}

TEST(waste_is_noted_from_a_fifth_of_the_peak_and_eight_mebibytes) {
    start();
    job.device->peak = 40 * WO_MIB;
    WO_PUSH(job.recording.peak_wastes, (wo_waste_row){.bytes = 8 * WO_MIB});
    assert_has(report(), "'noted':true");
    job.device->peak++;
    assert_has(report(), "'noted':false");
    job.device->peak = 10 * WO_MIB;
    job.recording.peak_wastes.at[0].bytes--;
    assert_has(report(), "'noted':false");
    job.device->peak = 160 * WO_MIB;
    assert_has(report(), "'waste':[]");
}

TEST(mending_a_leak_saves_what_it_kept) {
    start_leak(WO_MIB / 2, 0);
    assert_has(report(), "'remedies':[{'kind':'mend-finding','saves':52428800");
}

TEST(the_peak_is_a_gpus_unless_the_host_ran_out) {
    start();
    WO_PUSH(job.recording.devices, (wo_device_row){.device = 2, .peak = 1024});
    assert_has(report(), "'peak':{'bytes':1024,'device':'cuda:1'");
    WO_PUSH(job.recording.ooms, (wo_oom_row){.count = 1});
    assert_has(report(), "'peak':{'bytes':104857600,'device':'cpu'");
}

TEST(a_run_is_judged_from_eight_iterations_of_a_step) {
    start();
    job.loop->iterations = 7; /* and the last, which is not counted */
    assert_has(report(), "'judged':true");
    job.loop->inner = 1;
    assert_has(report(), "'loop':null,'judged':false");
    job.loop->inner = 0;
    job.loop->iterations = 6;
    assert_has(report(), "'judged':false");
}

TEST(a_loop_that_runs_no_model_does_not_speak_for_a_job_that_does) {
    start();
    job.loop->working_iterations = job.loop->backward_iterations = 0;
    assert_has(report(), "'judged':false");
    job.process->forwards = job.process->backwards = 0;
    assert_has(report(), "'judged':true");
}

TEST(growth_has_lasted_after_a_hundred_steps_or_256_mib) {
    start_leak(WO_MIB, 0);
    assert_has(report(), "'lasting':true");
    job.loop->iterations = 99;
    assert_has(report(), "'lasting':false");
    start_leak(4 * WO_MIB, 0);
    job.loop->iterations = 64;
    rise(WO_METRIC_TENSORS, 4 * WO_MIB);
    assert_has(report(), "'lasting':true");
}

TEST(the_end_is_out_of_memory_only_on_evidence) {
    start();
    assert_has(report(), "'how':'exit','status':0");
    job.process->state = WO_RUNNING;
    assert_has(report_for((wo_ending){0}), "'how':'unknown'");
    assert_has(report_for((wo_ending){.running = true}), "'how':'running'");
    wo_ending killed = {.ended = true, .status = -SIGKILL};
    assert_has(report_for(killed), "'how':'signal','status':null,'signal':9,'oom_killer':false");
    killed.oom_killed = true;
    assert_has(report_for(killed),
               "'how':'out-of-memory','status':null,'signal':9,'oom_killer':true");
}

TEST(truncating_a_graph_saves_all_but_32_iterations) {
    start();
    evaluate_only();
    job.snapshot->reason = WO_FOR_LONG_GRAPH;
    job.snapshot->iteration = job.snapshot->run_iteration = 96;
    job.made->allocated = job.made->freed_in_backward = 100;
    add_holder("state", WO_MIB, 0)->graph_iterations = 96;
    assert_has(report(), "'remedies':[{'kind':'truncate','saves':71303168");
}

TEST(checkpointing_is_not_advised_for_activations_that_a_leak_keeps) {
    start_leak(WO_MIB / 2, 0);
    add_share(WO_PART_ACTIVATIONS, 50 * WO_MIB, "Net.layers.0");
    wo_breakdown_row *second = add_share(WO_PART_ACTIVATIONS, 50 * WO_MIB, "Net.layers.1");
    assert_has(report(), "checkpoint");
    second->tracked--;
    assert_lacks(report(), "checkpoint");
}

TEST(loops_are_listed_from_four_iterations) {
    start();
    job.loop->iterations = 4;
    assert_has(report(), "'loops':[{");
    job.loop->iterations = 3;
    assert_has(report(), "'loops':[]");
}

TEST(a_short_loop_that_left_more_each_time_is_a_gap_unless_the_heap_was_compared) {
    start();
    job.loop->iterations = 2;
    rise(WO_METRIC_TENSORS, 100);
    WO_EACH (mark, job.recording.marks) mark->level += 2000;
    assert_has(report(), "'gaps':[]");
    job.snapshot->baseline_tick = 0;
    assert_has(report(), "'gaps':[{'kind':'short-loop'");
    job.recording.marks.at[0].level++;
    assert_has(report(), "'gaps':[]");
    rise_until(WO_METRIC_TENSORS, 100, 1);
    assert_has(report(), "'gaps':[]");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_forecast_is_against_whatever_runs_out_first),
        cmocka_unit_test(tensors_on_a_gpu_do_not_use_up_the_machine),
        cmocka_unit_test(the_forecast_follows_resident_memory_from_a_rise_of_64_mib),
        cmocka_unit_test(growth_that_ends_by_itself_has_no_forecast),
        cmocka_unit_test(the_peak_is_split_by_part_line_and_module),
        cmocka_unit_test(remedies_are_ranked_by_what_they_save),
        cmocka_unit_test(no_grad_is_advised_only_for_a_graph_that_no_backward_can_still_use),
        cmocka_unit_test(waste_is_noted_from_a_fifth_of_the_peak_and_eight_mebibytes),
        cmocka_unit_test(mending_a_leak_saves_what_it_kept),
        cmocka_unit_test(the_peak_is_a_gpus_unless_the_host_ran_out),
        cmocka_unit_test(a_run_is_judged_from_eight_iterations_of_a_step),
        cmocka_unit_test(a_loop_that_runs_no_model_does_not_speak_for_a_job_that_does),
        cmocka_unit_test(growth_has_lasted_after_a_hundred_steps_or_256_mib),
        cmocka_unit_test(the_end_is_out_of_memory_only_on_evidence),
        cmocka_unit_test(truncating_a_graph_saves_all_but_32_iterations),
        cmocka_unit_test(checkpointing_is_not_advised_for_activations_that_a_leak_keeps),
        cmocka_unit_test(loops_are_listed_from_four_iterations),
        cmocka_unit_test(
            a_short_loop_that_left_more_each_time_is_a_gap_unless_the_heap_was_compared),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
