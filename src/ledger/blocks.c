#include "ledger/blocks.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

static uint64_t scatter(uintptr_t address) { return address * 0x9e3779b97f4a7c15U; }

/* An allocator gives each thread regions of its own. One region keeps to one shard, so that shard
 * stays in one core's cache. */
static wo_shard *lock_shard(wo_blocks *table, uintptr_t address) {
    enum { REGION = 1 << 20 };
    wo_shard *shard = &table->shards[scatter(address / REGION) >> 59];
    _Static_assert(WO_SHARDS == 1 << (64 - 59), "the top bits choose the shard");
    wo_acquire(&shard->lock);
    return shard;
}

/* Capacities need not be powers of two, so that a table can grow by half and stay small. */
static size_t home(const wo_shard *shard, uintptr_t address) {
    return (size_t)(((scatter(address) >> 27) & UINT32_MAX) * shard->cap >> 32);
}

static size_t after(const wo_shard *shard, size_t slot) {
    return slot + 1 == shard->cap ? 0 : slot + 1;
}

/* The slot that has the address, or the empty one where it belongs. */
static wo_block *probe(const wo_shard *shard, uintptr_t address) {
    size_t slot = home(shard, address);
    while (shard->slots[slot].address && shard->slots[slot].address != address)
        slot = after(shard, slot);
    return &shard->slots[slot];
}

static wo_block *lookup(const wo_shard *shard, uintptr_t address) {
    wo_block *slot = shard->len ? probe(shard, address) : NULL;
    return slot && slot->address ? slot : NULL;
}

static bool grow(wo_shard *shard) {
    wo_shard grown = {.cap = shard->cap + shard->cap / 2 + 16};
    grown.slots = calloc(grown.cap, sizeof(wo_block));
    if (!grown.slots) return false;
    for (size_t i = 0; i < shard->cap; i++)
        if (shard->slots[i].address) *probe(&grown, shard->slots[i].address) = shard->slots[i];
    free(shard->slots);
    shard->slots = grown.slots;
    shard->cap = grown.cap;
    return true;
}

bool wo_blocks_put(wo_blocks *table, const wo_block *block, wo_block *replaced) {
    wo_shard *shard = lock_shard(table, block->address);
    bool fits = 4 * shard->len < 3 * shard->cap || grow(shard);
    if (fits) {
        wo_block *slot = probe(shard, block->address);
        *replaced = *slot;
        shard->len += !slot->address;
        *slot = *block;
    }
    wo_release(&shard->lock);
    return fits;
}

/* Closes the gap by moving later blocks back, so that no tombstones pile up. */
static void erase(wo_shard *shard, size_t gap) {
    for (size_t slot = after(shard, gap); shard->slots[slot].address; slot = after(shard, slot)) {
        size_t wanted = home(shard, shard->slots[slot].address);
        bool stays = gap < slot ? gap < wanted && wanted <= slot : gap < wanted || wanted <= slot;
        if (stays) continue;
        shard->slots[gap] = shard->slots[slot];
        gap = slot;
    }
    shard->slots[gap].address = 0;
    shard->len--;
}

bool wo_blocks_take(wo_blocks *table, uintptr_t address, wo_block *block) {
    wo_shard *shard = lock_shard(table, address);
    wo_block *slot = lookup(shard, address);
    if (slot) {
        *block = *slot;
        erase(shard, (size_t)(slot - shard->slots));
    }
    wo_release(&shard->lock);
    return slot;
}

bool wo_blocks_find(wo_blocks *table, uintptr_t address, wo_block *block) {
    wo_shard *shard = lock_shard(table, address);
    const wo_block *slot = lookup(shard, address);
    if (slot) *block = *slot;
    wo_release(&shard->lock);
    return slot;
}

bool wo_blocks_set_role(wo_blocks *table, uintptr_t address, unsigned role) {
    wo_shard *shard = lock_shard(table, address);
    wo_block *slot = lookup(shard, address);
    if (slot) slot->role = role;
    wo_release(&shard->lock);
    return slot;
}

#define EACH_SHARD(shard, table) \
    for (wo_shard * (shard) = (table)->shards; (shard) < (table)->shards + WO_SHARDS; (shard)++)

void wo_blocks_flag_all(wo_blocks *table, unsigned flag) {
    EACH_SHARD(shard, table) {
        wo_acquire(&shard->lock);
        for (size_t i = 0; i < shard->cap; i++) shard->slots[i].flags |= flag;
        wo_release(&shard->lock);
    }
}

void wo_blocks_each(wo_blocks *table, void (*visit)(const wo_block *, void *), void *argument) {
    wo_block *copies = NULL;
    size_t room = 0;
    EACH_SHARD(shard, table) {
        wo_acquire(&shard->lock);
        while (shard->len > room) {
            room = shard->len + shard->len / 4;
            wo_release(&shard->lock);
            copies = wo_resize(copies, room, sizeof *copies);
            wo_acquire(&shard->lock);
        }
        size_t count = 0;
        for (size_t i = 0; i < shard->cap && count < room; i++)
            if (shard->slots[i].address) copies[count++] = shard->slots[i];
        wo_release(&shard->lock);
        for (size_t i = 0; i < count; i++) visit(&copies[i], argument);
    }
    free(copies);
}

void wo_blocks_clear(wo_blocks *table) {
    EACH_SHARD(shard, table) {
        wo_acquire(&shard->lock);
        free(shard->slots);
        shard->slots = NULL;
        shard->len = shard->cap = 0;
        wo_release(&shard->lock);
    }
}

void wo_blocks_freeze(wo_blocks *table) {
    EACH_SHARD(shard, table) { wo_acquire(&shard->lock); }
}

void wo_blocks_thaw(wo_blocks *table) {
    EACH_SHARD(shard, table) { wo_release(&shard->lock); }
}
