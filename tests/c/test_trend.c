#include "analysis/trend.h"
#include "check.h"

static const int64_t QUANTUM = 2048, RATE = 10000;

#define JUDGE(iterations, level)                                            \
    ({                                                                      \
        wo_trend trend = {0};                                               \
        for (int64_t iteration = 1; iteration <= (iterations); iteration++) \
            wo_trend_add(&trend, iteration, (level), QUANTUM);              \
        wo_trend_judge(&trend, (iterations));                               \
    })

static void assert_rising(wo_verdict verdict, int64_t rate) {
    assert_int_equal(verdict.course, WO_RISING);
    assert_in_range((uint64_t)verdict.rate, (uint64_t)(rate - rate / 10),
                    (uint64_t)(rate + rate / 10));
}

TEST(growth_of_every_shape_is_rising_at_its_rate) {
    assert_rising(JUDGE(8, iteration * RATE), RATE);
    assert_rising(JUDGE(100000, iteration * 7), 7);
    assert_rising(JUDGE(205, iteration / 10 * RATE), RATE / 10);
    assert_rising(JUDGE(1000020, (iteration > 1000000) * (iteration - 1000000) * RATE), RATE);
    assert_rising(JUDGE(300, iteration * iteration * RATE), 590 * RATE);
}

TEST(a_spike_does_not_hide_a_slow_leak) {
    assert_rising(JUDGE(200, iteration * RATE + RATE * 5000 * (iteration == 20)), RATE);
    assert_rising(JUDGE(200, iteration * RATE + RATE * 5000 * (iteration < 3)), RATE);
}

TEST(a_leak_shows_through_a_sawtooth) {
    assert_int_equal(JUDGE(1030, iteration % 50 * RATE + iteration * RATE / 10).course, WO_RISING);
}

TEST(what_stops_or_is_released_is_not_rising) {
    assert_int_equal(JUDGE(400, RATE).course, WO_FLAT);
    assert_int_equal(JUDGE(400, (iteration < 360 ? iteration : 360) * RATE).course, WO_SETTLED);
    assert_int_equal(JUDGE(127, iteration % 64 * RATE).course, WO_RELEASED);
    assert_int_equal(JUDGE(319, iteration % 64 * RATE + iteration * 40).course, WO_RELEASED);
}

TEST(noise_is_almost_never_rising) {
    int alarms = 0;
    for (uint64_t round = 0, seed = 3; round < 500; round++) {
        wo_verdict verdict = JUDGE(500, (int64_t)draw(&seed, 1U << 30));
        alarms += verdict.course == WO_RISING;
    }
    assert_in_range(alarms, 0, 5);
}

/* How often a sampled leak that pauses for `pause` passes half way seems to start afresh. */
static int resumptions(int64_t pause) {
    enum { SETTLED_MARKS = 28, HALF = 10000 };
    wo_trend trend = {0};
    uint64_t seed = 4;
    int count = 0;
    for (int64_t iteration = 1, level = 0; iteration <= 2L * HALF; iteration++) {
        if (iteration < HALF || iteration > HALF + pause) level += draw(&seed, 4) ? 0 : QUANTUM;
        int64_t before = wo_trend_height(&trend);
        wo_trend_add(&trend, iteration, level, QUANTUM);
        count +=
            before >= SETTLED_MARKS && wo_trend_height(&trend) > before && wo_trend_resumed(&trend);
    }
    return count;
}

TEST(a_long_pause_is_a_fresh_start_and_a_samplers_noise_is_not) {
    assert_int_equal(resumptions(0), 0);
    assert_int_equal(resumptions(500), 1);
}

/* Ten high-water marks, one an iteration but for one `usual` pause, and one more after `last`. */
static wo_trend climb_until(int64_t usual, int64_t last) {
    wo_trend trend = {0};
    int64_t iteration = 0;
    for (int64_t mark = 0; mark < 10; mark++)
        wo_trend_add(&trend, iteration += mark == 5 ? usual : 1, mark * RATE, QUANTUM);
    wo_trend_add(&trend, iteration + last, 10 * RATE, QUANTUM);
    return trend;
}

static bool resumes(int64_t usual, int64_t last) {
    wo_trend trend = climb_until(usual, last);
    return wo_trend_resumed(&trend);
}

static bool is_brisk(int64_t last) {
    wo_trend trend = climb_until(1, last);
    return wo_trend_is_brisk(&trend);
}

TEST(a_long_pause_makes_growth_resumed_and_not_brisk) {
    assert_false(resumes(1, 8));
    assert_true(resumes(1, 9));
    assert_false(resumes(10, 30));
    assert_true(resumes(10, 31));
    assert_true(is_brisk(11));
    assert_false(is_brisk(12));
}

TEST(a_fall_by_half_of_the_climb_is_a_release) {
    assert_int_equal(JUDGE(400, (iteration <= 42 ? iteration : 22) * RATE).course, WO_SETTLED);
    assert_int_equal(JUDGE(400, (iteration <= 42 ? iteration : 21) * RATE).course, WO_RELEASED);
}

TEST(the_rate_is_that_of_the_last_twelve_high_water_marks) {
    assert_int_equal((int64_t)JUDGE(40, (iteration + (iteration == 40) * 12L) * RATE).rate,
                     2 * RATE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(growth_of_every_shape_is_rising_at_its_rate),
        cmocka_unit_test(a_spike_does_not_hide_a_slow_leak),
        cmocka_unit_test(a_leak_shows_through_a_sawtooth),
        cmocka_unit_test(what_stops_or_is_released_is_not_rising),
        cmocka_unit_test(noise_is_almost_never_rising),
        cmocka_unit_test(a_long_pause_is_a_fresh_start_and_a_samplers_noise_is_not),
        cmocka_unit_test(a_long_pause_makes_growth_resumed_and_not_brisk),
        cmocka_unit_test(a_fall_by_half_of_the_climb_is_a_release),
        cmocka_unit_test(the_rate_is_that_of_the_last_twelve_high_water_marks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
