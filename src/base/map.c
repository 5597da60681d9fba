#include "base/map.h"

#include <stdlib.h>

#include "base/alloc.h"

static wo_entry *find(const wo_map *map, uint64_t key) {
    size_t mask = map->cap - 1, slot = wo_map_home(map, key);
    while (map->entries[slot].key && map->entries[slot].key != key) slot = (slot + 1) & mask;
    return &map->entries[slot];
}

uint64_t wo_map_get(const wo_map *map, uint64_t key) {
    return map->cap ? find(map, key)->value : 0;
}

void wo_map_reserve(wo_map *map, size_t count) {
    if (4 * count <= 3 * map->cap) return;
    wo_map grown = {.len = map->len, .cap = WO_MAX(map->cap, 16)};
    while (4 * count > 3 * grown.cap) grown.cap *= 2;
    grown.entries = WO_NEW(wo_entry, grown.cap);
    for (size_t i = 0; i < map->cap; i++)
        if (map->entries[i].key) *find(&grown, map->entries[i].key) = map->entries[i];
    free(map->entries);
    *map = grown;
}

uint64_t *wo_map_slot(wo_map *map, uint64_t key) {
    wo_map_reserve(map, map->len + 1);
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
