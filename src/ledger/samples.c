#include "ledger/samples.h"

#include <math.h>

enum { FIRST_INTERVAL = 16384, SAMPLES_PER_DOUBLING = 16384, MOST_DOUBLINGS = 16 };

void wo_samples_mark(wo_samples *samples, const void *address, int change) {
    _Atomic uint8_t *slot = wo_samples_slot(samples, address);
    uint8_t count = WO_LOAD(*slot);
    /* A full slot has lost count, and stays set. */
    while (count != UINT8_MAX && count + change >= 0 &&
           !atomic_compare_exchange_weak(slot, &count, (uint8_t)(count + change))) {
    }
}

long wo_samples_interval(wo_samples *samples) {
    long doublings = WO_LOAD(samples->count) / SAMPLES_PER_DOUBLING;
    return (long)FIRST_INTERVAL << (doublings < MOST_DOUBLINGS ? doublings : MOST_DOUBLINGS);
}

/* Exponential, so that no rhythm in the program's allocations can hide from it. */
long wo_samples_distance(wo_samples *samples, uint64_t *seed) {
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    float uniform = (float)((*seed >> 40) + 1) / (float)(1 << 24);
    return (long)(-logf(uniform) * (float)wo_samples_interval(samples));
}

static void count(wo_samples *samples, const wo_block *sample, int change) {
    wo_samples_mark(samples, (const void *)sample->address, change);
    WO_ADD(samples->bytes, change * (long)sample->size);
    WO_ADD(samples->count, change);
}

void wo_samples_add(wo_samples *samples, wo_block block) {
    double size = (double)block.size;
    double chance = -expm1(-size / (double)wo_samples_interval(samples));
    block.size = chance > 0 ? (uint64_t)(size / chance) : 0;
    wo_block replaced;
    if (!wo_blocks_put(&samples->blocks, &block, &replaced)) return;
    count(samples, &block, 1);
    if (replaced.address) count(samples, &replaced, -1);
}

bool wo_samples_take(wo_samples *samples, const void *address, wo_block *sample) {
    if (!wo_blocks_take(&samples->blocks, (uintptr_t)address, sample)) return false;
    count(samples, sample, -1);
    return true;
}

void wo_samples_clear(wo_samples *samples) {
    wo_blocks_clear(&samples->blocks);
    WO_STORE(samples->bytes, 0);
    WO_STORE(samples->count, 0);
    for (size_t i = 0; i < WO_FILTER_SIZE; i++)
        if (WO_LOAD(samples->filter[i])) WO_STORE(samples->filter[i], 0);
}
