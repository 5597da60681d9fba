#include <errno.h>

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
        cmocka_unit_test(vec_keeps_its_order),
        cmocka_unit_test(json_nests_and_escapes),
        cmocka_unit_test(an_endless_file_is_refused_at_the_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
