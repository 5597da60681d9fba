#include <errno.h>

#include "base/directory.h"
#include "base/json.h"
#include "base/map.h"
#include "base/vec.h"
#include "check.h"

TEST(map_keeps_every_key_as_it_grows) {
    wo_map map = {0};
    for (uint64_t key = 1; key <= 5000; key++) *wo_map_slot(&map, key << 12) += key;
    assert_int_equal(map.len, 5000);
    for (uint64_t key = 1; key <= 5000; key++) assert_int_equal(wo_map_get(&map, key << 12), key);
    assert_int_equal(wo_map_get(&map, 7), 0);
    wo_map_free(&map);
}

TEST(directory_tells_apart_addresses_one_grain_apart) {
    enum { COUNT = 5000, FAR = 1 << 30 };
    wo_directory directory = {0};
    for (uintptr_t i = 0; i < COUNT; i++)
        *wo_directory_slot(&directory, (void *)(i % 2 * FAR + i / 2 * WO_DIRECTORY_GRAIN)) += i + 1;
    for (uintptr_t i = 0; i < COUNT; i++) {
        void *address = (void *)(i % 2 * FAR + i / 2 * WO_DIRECTORY_GRAIN);
        assert_int_equal(wo_directory_get(&directory, address), i + 1);
    }
    assert_int_equal(wo_directory_get(&directory, (void *)(FAR / 2)), 0);
    wo_directory_free(&directory);
}

TEST(vec_keeps_its_order) {
    wo_ids ids = {0};
    for (uint32_t i = 0; i < 100; i++) WO_PUSH(ids, i);
    uint32_t expected = 0;
    WO_EACH (id, ids) assert_int_equal(*id, expected++);
    assert_int_equal(expected, 100);
    WO_FREE(ids);
}

TEST(json_nests_and_escapes) {
    wo_buffer out = {0};
    wo_json_open(&out, NULL, '{');
    wo_json_text(&out, "a", "\"[\n");
    wo_json_open(&out, "b", '[');
    wo_json_int(&out, NULL, -1);
    wo_json_maybe(&out, NULL, false, 3);
    wo_json_close(&out, ']');
    wo_json_close(&out, '}');
    assert_string_equal(out.at, "{\"a\":\"\\u0022[\\u000a\",\"b\":[-1,null]}");
    wo_buffer_free(&out);
}

TEST(an_endless_file_is_refused_at_the_limit) {
    wo_buffer bytes = {0};
    assert_false(wo_buffer_load(&bytes, "/dev/zero", 100000));
    assert_int_equal(errno, EFBIG);
    wo_buffer_free(&bytes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(map_keeps_every_key_as_it_grows),
        cmocka_unit_test(directory_tells_apart_addresses_one_grain_apart),
        cmocka_unit_test(vec_keeps_its_order),
        cmocka_unit_test(json_nests_and_escapes),
        cmocka_unit_test(an_endless_file_is_refused_at_the_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
