#include <string.h>

#include "allocator/cause.h"
#include "allocator/search.h"
#include "base/alloc.h"
#include "base/buffer.h"
#include "check.h"

#define MIB ((int64_t)1 << 20)

static const char *const samples[] = {
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 148.00 MiB. GPU 1 has a total "
    "capacity of 12.00 GiB of which 101.25 MiB is free. Process 77 has 512.00 MiB memory in use. "
    "Including non-PyTorch memory, this process has 11.25 GiB memory in use. 11.50 GiB allowed; Of "
    "the allocated memory 10.50 GiB is allocated by PyTorch, with 64.00 MiB allocated in private "
    "pools (e.g., CUDA Graphs), and 256.00 MiB is reserved by PyTorch but unallocated.",
    "RuntimeError: CUDA out of memory. Tried to allocate 148.00 MiB (GPU 1; 12.00 GiB total "
    "capacity; 10.50 GiB already allocated; 101.25 MiB free; 11.50 GiB allowed; 10.75 GiB reserved "
    "in total by PyTorch)",
};

static void check_sample(wo_oom_found found) {
    const int64_t *figures = found.message.figures;
    assert_int_equal(found.count, 1);
    assert_int_equal(found.message.backend, WO_OOM_CUDA);
    assert_int_equal(figures[WO_OOM_DEVICE], 1);
    assert_int_equal(figures[WO_OOM_REQUESTED], 148 * MIB);
    assert_int_equal(figures[WO_OOM_CAPACITY], 12288 * MIB);
    assert_int_equal(figures[WO_OOM_FREE], 405 * MIB / 4);
    assert_int_equal(figures[WO_OOM_ALLOWED], 11776 * MIB);
    assert_int_equal(figures[WO_OOM_ALLOCATED], 10752 * MIB);
    assert_int_equal(figures[WO_OOM_RESERVED], 11008 * MIB);
}

TEST(a_message_may_be_wrapped_at_any_column) {
    const char *const breaks[] = {"\n",
                                  "\r\n",
                                  "\\n",
                                  "\n# ",
                                  "\n[rank3]: ",
                                  "\nE       ",
                                  "\n2031-04-05T06:07:08.1234567Z ",
                                  " \xe2\x94\x82\n\xe2\x94\x82 ",
                                  "\x1b[0m\n\x1b[31m"};
    for (size_t i = 0; i < WO_COUNT(samples) * WO_COUNT(breaks); i++) {
        const char *sample = samples[i % WO_COUNT(samples)];
        for (size_t width = 20, length = strlen(sample); width < 140; width++) {
            wo_buffer text = {0};
            for (size_t at = 0; at < length; at += width)
                wo_buffer_print(&text, "%.*s%s", (int)width, sample + at,
                                breaks[i / WO_COUNT(samples)]);
            check_sample(wo_oom_find(text.at, text.len));
            wo_buffer_free(&text);
        }
    }
}

TEST(a_cut_message_loses_figures_but_never_changes_them) {
    for (size_t i = 0; i < WO_COUNT(samples); i++) {
        size_t length = strlen(samples[i]);
        wo_oom_message whole = wo_oom_find(samples[i], length).message;
        for (size_t cut = 0; cut < 2 * length; cut++) {
            size_t at = cut / 2;
            wo_oom_found part =
                cut % 2 ? wo_oom_find(samples[i], at) : wo_oom_find(samples[i] + at, length - at);
            for (int f = 0; part.count && f <= WO_OOM_THIS_PROCESS; f++)
                if (part.message.figures[f] != WO_OOM_UNKNOWN)
                    assert_int_equal(part.message.figures[f], whole.figures[f]);
        }
    }
}

TEST(pieces_and_the_windows_edge_make_no_difference) {
    uint64_t seed = 1;
    for (size_t lines = WO_OOM_WINDOW - 1700; lines < WO_OOM_WINDOW + 20; lines += 7) {
        wo_oom_search search;
        wo_oom_begin(&search);
        for (size_t i = 0; i < lines; i++) wo_oom_feed(&search, "\n", 1);
        for (const char *rest = samples[0]; *rest;) {
            size_t size = strnlen(rest, draw(&seed, 40));
            wo_oom_feed(&search, rest, size);
            rest += size;
        }
        wo_oom_found found = wo_oom_finish(&search);
        check_sample(found);
        assert_int_equal(found.message.line, lines + 1);
    }
}

TEST(damaged_text_still_gets_a_consistent_verdict) {
    uint64_t seed = 2;
    for (int round = 0; round < 20000; round++) {
        char text[600];
        size_t length = strlen(samples[round % 2]);
        memcpy(text, samples[round % 2], length + 1);
        for (int i = 0; i < 40; i++) {
            char *c = &text[draw(&seed, (uint32_t)length)];
            if (*c >= '0' && *c <= '9') *c = (char)('0' + draw(&seed, 10));
            if (i == 0) *c = (char)draw(&seed, 256);
        }
        wo_oom_found found = wo_oom_find(text, length);
        assert_true(found.count);
        wo_oom_verdict verdict = wo_oom_judge(&found.message);
        assert_in_range(verdict.cause_count, 1, 5);
        if (verdict.parts[WO_OOM_PART_OVERHEAD] < 0) continue;
        int64_t sum = 0, capacity = found.message.figures[WO_OOM_CAPACITY];
        for (int i = 0; i < WO_OOM_PARTS; i++) sum += WO_MAX(verdict.parts[i], 0);
        assert_in_range(sum, capacity, capacity + 16 * MIB);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_message_may_be_wrapped_at_any_column),
        cmocka_unit_test(a_cut_message_loses_figures_but_never_changes_them),
        cmocka_unit_test(pieces_and_the_windows_edge_make_no_difference),
        cmocka_unit_test(damaged_text_still_gets_a_consistent_verdict),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
