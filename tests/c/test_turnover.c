/* Host growth that no holder explains, in a process that was attached to. */
#include "check.h"

#include "engine/rules/rules.h"

enum { POINTS = 40, STEP = 1 << 20 };

typedef struct {
    bool attached, on_gpu;
    int64_t resident, tensors; /* what each point adds, while the sampler's total adds STEP */
    int64_t root;
} scene;

static bool keeps_finding(scene self) {
    wo_recorded process = {.row.attached = self.attached};
    WO_PUSH(process.recording.devices, (wo_device_row){.device = self.on_gpu});
    for (int64_t i = 1; i <= POINTS; i++)
        WO_PUSH(process.recording.timeline,
                (wo_timeline_row){.host = i * STEP,
                                  .tensors = i * self.tensors,
                                  .resident = i * self.resident + (i % 2) * i * 100 * STEP});
    wo_findings findings = {0};
    wo_holder_row holder = {.root = self.root};
    WO_PUSH(findings, (wo_finding){.holder = &holder, .host_rate = STEP});
    wo_drop_turnover(&process, &findings);
    bool kept = findings.len;
    WO_FREE(findings);
    wo_recorded_free(&process);
    return kept;
}

TEST(it_counts_only_if_the_floor_of_resident_memory_rises_by_half_as_much) {
    assert_true(
        keeps_finding((scene){.attached = true, .resident = STEP / 2, .root = WO_ROOT_NONE}));
    assert_false(
        keeps_finding((scene){.attached = true, .resident = STEP / 2 - 1, .root = WO_ROOT_NONE}));
}

TEST(tensors_on_the_cpu_are_not_that_rise) {
    scene self = {.attached = true, .resident = STEP, .tensors = STEP, .root = WO_ROOT_NONE};
    assert_false(keeps_finding(self));
    self.on_gpu = true;
    assert_true(keeps_finding(self));
}

TEST(a_holder_or_a_whole_recording_needs_no_such_proof) {
    assert_true(keeps_finding((scene){.attached = true, .root = WO_ROOT_VARIABLE}));
    assert_true(keeps_finding((scene){.root = WO_ROOT_NONE}));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_counts_only_if_the_floor_of_resident_memory_rises_by_half_as_much),
        cmocka_unit_test(tensors_on_the_cpu_are_not_that_rise),
        cmocka_unit_test(a_holder_or_a_whole_recording_needs_no_such_proof),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
