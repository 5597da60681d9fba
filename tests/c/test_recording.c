#include "check.h"
#include "engine/report.h"

/* Every table gets a few rows of small random figures, so that they refer to each other. */
static void fill(wo_recording *recording, uint64_t *seed) {
    wo_intern(recording, "a.py");
    wo_intern(recording, "é\"\n");
#define FILL(row, name)                                                                     \
    for (uint32_t left = 1 + draw(seed, 6); left; left--) {                                 \
        int64_t cells[sizeof(row) / sizeof(int64_t)];                                       \
        for (size_t i = 0; i < WO_COUNT(cells); i++)                                        \
            cells[i] = draw(seed, 4)                                                        \
                           ? draw(seed, 4)                                                  \
                           : ((int64_t)draw(seed, 5) - 2) * ((int64_t)1 << draw(seed, 61)); \
        WO_PUSH(recording->name, (row){0});                                                 \
        memcpy(&WO_LAST(recording->name), cells, sizeof cells);                             \
    }
    WO_TABLES(FILL)
    recording->processes.len = 1;
}

static wo_buffer random_bytes(uint64_t *seed) {
    wo_recording recording = {0};
    wo_buffer bytes = {0};
    fill(&recording, seed);
    wo_recording_encode(&recording, &bytes);
    wo_recording_free(&recording);
    return bytes;
}

TEST(what_is_read_back_is_written_the_same) {
    uint64_t seed = 1;
    wo_buffer bytes = random_bytes(&seed), again = {0};
    wo_recording read = {0};
    assert_null(wo_recording_decode(&read, bytes.at, bytes.len));
    assert_string_equal(wo_string(&read, wo_intern(&read, "é\"\n")), "é\"\n");
    wo_recording_encode(&read, &again);
    assert_int_equal(again.len, bytes.len);
    assert_memory_equal(again.at, bytes.at, bytes.len);
    wo_recording_free(&read);
    wo_buffer_free(&bytes);
    wo_buffer_free(&again);
}

static const char *refusal(const char *bytes, size_t size) {
    wo_recording read = {0};
    const char *error = wo_recording_decode(&read, bytes, size);
    wo_recording_free(&read);
    return error;
}

TEST(any_cut_or_flipped_bit_is_refused) {
    uint64_t seed = 2;
    wo_buffer bytes = random_bytes(&seed);
    for (size_t at = 0; at < bytes.len; at++) {
        assert_non_null(refusal(bytes.at, at));
        bytes.at[at] ^= 4;
        assert_non_null(refusal(bytes.at, bytes.len));
        bytes.at[at] ^= 4;
    }
    bytes.at[8] = 2 * (WO_FORMAT + 1);
    assert_string_equal(refusal(bytes.at, bytes.len), "a newer whyoom wrote it");
    wo_buffer_free(&bytes);
}

TEST(the_engine_reports_on_any_figures) {
    for (uint64_t round = 0, seed = 3; round < 3000; round++) {
        wo_buffer bytes = random_bytes(&seed), json = {0};
        wo_recorded process = {0};
        assert_null(wo_recorded_open(&process, bytes.at, bytes.len));
        wo_write_report(&json, &process, 1, (wo_ending){0});
        assert_non_null(strstr(json.at, "\"findings\":[{\"kind\":\"out-of-memory\""));
        wo_recorded_free(&process);
        wo_buffer_free(&bytes);
        wo_buffer_free(&json);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_read_back_is_written_the_same),
        cmocka_unit_test(any_cut_or_flipped_bit_is_refused),
        cmocka_unit_test(the_engine_reports_on_any_figures),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
