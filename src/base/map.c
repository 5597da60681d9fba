#include "base/map.h"

#include <stdlib.h>

#include "base/alloc.h"

static wo_entry *find(const wo_map *map, uint64_t key) {
    size_t mask = map->cap - 1, slot = (key * 0x9e3779b97f4a7c15U) >> 32 & mask;
    while (map->entries[slot].key && map->entries[slot].key != key) slot = (slot + 1) & mask;
    return &map->entries[slot];
}

uint64_t wo_map_get(const wo_map *map, uint64_t key) {
    return map->cap ? find(map, key)->value : 0;
}

static void grow(wo_map *map) {
    wo_map grown = {.len = map->len, .cap = WO_MAX(2 * map->cap, 16)};
    grown.entries = WO_NEW(wo_entry, grown.cap);
    for (size_t i = 0; i < map->cap; i++)
        if (map->entries[i].key) *find(&grown, map->entries[i].key) = map->entries[i];
    free(map->entries);
    *map = grown;
}

uint64_t *wo_map_slot(wo_map *map, uint64_t key) {
    if (4 * (map->len + 1) > 3 * map->cap) grow(map);
    wo_entry *entry = find(map, key);
    map->len += !entry->key;
    entry->key = key;
    return &entry->value;
}

void wo_map_free(wo_map *map) {
    free(map->entries);
    *map = (wo_map){0};
}

uint64_t wo_hash_bytes(uint64_t seed, const void *bytes, size_t size) {
    uint64_t hash = seed ^ 0xcbf29ce484222325U;
    for (size_t i = 0; i < size; i++) hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3U;
    return wo_hash_pair(hash, size);
}
