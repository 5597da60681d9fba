/* Host memory, sampled by bytes. A sample's `size` is the number of bytes that it stands for.
 * Thread-safe. A zeroed one is empty. */
#ifndef WO_SAMPLES_H
#define WO_SAMPLES_H

#include "ledger/blocks.h"

enum { WO_FILTER_SIZE = 1 << 19 };

typedef struct {
    wo_blocks blocks;
    wo_counter bytes, count;
    /* How many marked addresses map to each slot. Neighbours get neighbouring slots, so the
     * addresses that a program keeps reusing stay in a few cache lines. */
    _Atomic uint8_t filter[WO_FILTER_SIZE];
} wo_samples;

static inline _Atomic uint8_t *wo_samples_slot(wo_samples *samples, const void *address) {
    return &samples->filter[((uintptr_t)address >> 4) % WO_FILTER_SIZE];
}

/* False for nearly every address that is neither sampled nor marked: the whole cost of a free. */
static inline bool wo_samples_may_have(wo_samples *samples, const void *address) {
    return WO_LOAD(*wo_samples_slot(samples, address));
}

/* Makes wo_samples_may_have() true for an address (+1), or takes that back (-1). */
void wo_samples_mark(wo_samples *samples, const void *address, int change);
/* The mean distance between samples. It widens as they pile up, which bounds the table. */
long wo_samples_interval(wo_samples *samples);
/* Draws the number of bytes until the next sample. */
long wo_samples_distance(wo_samples *samples, uint64_t *seed);
/* Enters a block of `size` real bytes that the sampler picked. */
void wo_samples_add(wo_samples *samples, wo_block block);
bool wo_samples_take(wo_samples *samples, const void *address, wo_block *sample);
void wo_samples_clear(wo_samples *samples);

#endif
