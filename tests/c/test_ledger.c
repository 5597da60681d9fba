#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"
#include "ledger/ledger.h"
#include "ledger/samples.h"

enum { SLOTS = 500, THREADS = 4, ROUNDS = 40000 };

static wo_ledger ledger;
static wo_samples samples;

typedef struct {
    uint64_t seed;
    uintptr_t base;
    long live, peak, mistakes;
} worker;

/* Allocates and frees at random, keeping its own account. */
static void *rebuilt(void *argument) {
    worker *self = argument;
    uint32_t sizes[SLOTS] = {0};
    for (int round = 0; round < ROUNDS; round++) {
        uint32_t slot = draw(&self->seed, SLOTS);
        wo_block block = {.address = self->base + (uintptr_t)64 * slot, .site = slot % 7};
        self->mistakes +=
            wo_ledger_remove(&ledger, block.address, false, &block) != (sizes[slot] != 0);
        self->mistakes += block.size != sizes[slot];
        self->live -= sizes[slot];
        block.size = sizes[slot] = sizes[slot] ? 0 : 1 + draw(&self->seed, 100000);
        if (sizes[slot]) self->mistakes += !wo_ledger_add(&ledger, &block);
        self->live += sizes[slot];
        self->peak = WO_MAX(self->peak, self->live);
    }
    return NULL;
}

static long part_of_peak(int part) {
    wo_breakdown shares = {0};
    long sum = 0;
    wo_ledger_peak(&ledger, 0, false, &shares);
    WO_EACH (share, shares) sum += part < 0 || share->part == part ? share->bytes : 0;
    WO_FREE(shares);
    return sum;
}

TEST(the_peak_is_exact_and_its_shares_sum_to_it) {
    worker alone = {.seed = 1, .base = 4096};
    rebuilt(&alone);
    assert_int_equal(alone.mistakes, 0);
    assert_int_equal(ledger.devices[0].peak, alone.peak);
    assert_int_equal(part_of_peak(-1), alone.peak);
    wo_ledger_clear(&ledger);
}

TEST(threads_lose_nothing) {
    worker workers[THREADS];
    pthread_t threads[THREADS];
    long live = 0;
    for (unsigned i = 0; i < THREADS; i++) {
        workers[i] = (worker){.seed = i, .base = (uintptr_t)(i + 1) << 20};
        pthread_create(&threads[i], NULL, rebuilt, &workers[i]);
    }
    /* Meanwhile, what a write of the file and a scan for roles do. */
    for (int i = 0; i < 50; i++) {
        assert_true(part_of_peak(-1) >= 0);
        wo_blocks_flag_all(&ledger.blocks, WO_BLOCK_SEEN);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        assert_int_equal(workers[i].mistakes, 0);
        live += workers[i].live;
    }
    assert_int_equal(wo_ledger_held(&ledger), live);
    assert_int_equal(part_of_peak(-1), ledger.devices[0].peak);
    wo_ledger_clear(&ledger);
}

static void count_if_whole(const wo_block *block, void *count) {
    *(long *)count += block->site == block->address / 64 && block->size == block->site;
}

static wo_block numbered(uint32_t number) {
    return (wo_block){.address = (uintptr_t)64 * number, .size = number, .site = number};
}

/* The shard is as a thread would leave it that had moved one block and not yet erased it. */
TEST(a_child_waits_for_no_lock_and_mends_the_table) {
    wo_locks_adopt();
    wo_block block;
    for (uint32_t number = 1; number <= SLOTS; number++) {
        block = numbered(number);
        wo_ledger_add(&ledger, &block);
    }
    pid_t child = fork();
    if (!child) {
        wo_shard *shard = ledger.blocks.shards;
        while (!shard->len) shard++;
        wo_block *empty = shard->slots;
        while (empty->address) empty++;
        *empty = numbered(7);
        shard->len = shard->cap = 1;
        shard->lock = ledger.devices[0].lock = true;
        bool refused = !wo_ledger_remove(&ledger, 64, false, &block) && !wo_locks_timed_out();
        wo_ledger_repair(&ledger);
        long whole = 0, removed = 0;
        wo_blocks_each(&ledger.blocks, count_if_whole, &whole);
        for (uint32_t number = 1; number <= SLOTS; number++)
            removed += wo_ledger_remove(&ledger, numbered(number).address, false, &block);
        _exit(!(refused && whole == SLOTS && removed == SLOTS && !wo_ledger_held(&ledger)));
    }
    int status;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
    wo_ledger_clear(&ledger);
}

TEST(a_lock_that_is_never_released_is_given_up_on) {
    wo_locks_adopt();
    wo_lock lock = true;
    assert_false(wo_acquire(&lock));
    assert_true(wo_locks_timed_out());
    wo_locks_adopt();
}

/* Every thread's addresses fall on the same slots of the filter. */
static void *sample(void *argument) {
    worker *self = argument;
    for (int round = 0; round < ROUNDS; round++) {
        wo_block block = {.address = self->base + (uintptr_t)16 * draw(&self->seed, 8), .size = 9};
        const void *address = (const void *)block.address;
        wo_samples_add(&samples, block);
        self->mistakes += !wo_samples_may_have(&samples, address);
        self->mistakes += !wo_samples_take(&samples, address, &block);
    }
    return NULL;
}

TEST(threads_lose_no_sample) {
    worker workers[THREADS];
    pthread_t threads[THREADS];
    for (unsigned i = 0; i < THREADS; i++) {
        workers[i] = (worker){.seed = i,
                              .base = (uintptr_t)(i + 1) * 16 * WO_FILTER_GROUPS * WO_GROUP_SLOTS};
        pthread_create(&threads[i], NULL, sample, &workers[i]);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        assert_int_equal(workers[i].mistakes, 0);
    }
    assert_int_equal(samples.bytes, 0);
    assert_false(wo_samples_may_have(&samples, (const void *)workers[0].base));
}

TEST(what_becomes_of_a_block_says_what_it_was) {
    wo_block block;
    wo_ledger_add(&ledger, &(wo_block){.address = 64, .size = 100, .flags = WO_BLOCK_TRACKED});
    ledger.backward_tick = ledger.tick;
    wo_ledger_add(&ledger, &(wo_block){.address = 128, .size = 20, .flags = WO_BLOCK_BACKWARD});
    wo_ledger_add(&ledger, &(wo_block){.address = 192, .size = 3, .flags = WO_BLOCK_BACKWARD});
    wo_ledger_remove(&ledger, 64, true, &block);
    wo_ledger_remove(&ledger, 128, true, &block);
    wo_ledger_remove(&ledger, 192, false, &block);
    assert_int_equal(part_of_peak(WO_PART_ACTIVATIONS), 100);
    assert_int_equal(part_of_peak(WO_PART_TEMPORARIES), 20);
    assert_int_equal(part_of_peak(WO_PART_GRADIENTS), 3);
    wo_ledger_clear(&ledger);
}

TEST(samples_estimate_the_bytes_without_bias) {
    uint64_t seed = 5, sizes = 6;
    long total = 0, countdown = wo_samples_distance(&samples, &seed);
    for (uintptr_t i = 1; i <= 400000; i++) {
        uint32_t size = i % 500 ? 1 + draw(&sizes, 400) : draw(&sizes, 100000);
        total += size;
        countdown -= size;
        if (countdown >= 0) continue;
        wo_samples_add(&samples, (wo_block){.address = 16 * i, .size = size});
        assert_true(wo_samples_may_have(&samples, (void *)(16 * i)));
        countdown = wo_samples_distance(&samples, &seed);
    }
    assert_in_range(samples.bytes, total - total / 25, total + total / 25);
    wo_samples_clear(&samples);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_peak_is_exact_and_its_shares_sum_to_it),
        cmocka_unit_test(threads_lose_nothing),
        cmocka_unit_test(a_child_waits_for_no_lock_and_mends_the_table),
        cmocka_unit_test(a_lock_that_is_never_released_is_given_up_on),
        cmocka_unit_test(threads_lose_no_sample),
        cmocka_unit_test(what_becomes_of_a_block_says_what_it_was),
        cmocka_unit_test(samples_estimate_the_bytes_without_bias),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
