/* A hash map from non-zero 64-bit keys to 64-bit values. A zeroed one is empty. */
#ifndef WO_MAP_H
#define WO_MAP_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t key, value;
} wo_entry;

typedef struct {
    wo_entry *entries; /* `cap` slots; a zero key marks an empty one */
    size_t len, cap;
} wo_map;

/* The key's value, or 0 if it has none. */
uint64_t wo_map_get(const wo_map *map, uint64_t key);
/* Where the key's value is kept, made 0 if new. Valid until the next insertion. */
uint64_t *wo_map_slot(wo_map *map, uint64_t key);
/* Makes room for `count` keys at once. */
void wo_map_reserve(wo_map *map, size_t count);
void wo_map_free(wo_map *map);

/* Where the search for a key starts. Keys are often addresses, and objects refer to their
 * neighbours: those share cache lines. */
static inline size_t wo_map_home(const wo_map *map, uint64_t key) {
    uint64_t region = ((key & ~(uint64_t)0x3e0) * 0x9e3779b97f4a7c15U) >> 32;
    return (size_t)(region + (key >> 5 & 31)) & (map->cap - 1);
}

/* Starts to fetch what a look-up will soon need. The map must have had room made in it. */
static inline void wo_map_prefetch(const wo_map *map, uint64_t key) {
    __builtin_prefetch(&map->entries[wo_map_home(map, key)]);
}

/* Hashes, never zero. Recordings store them, so they must not change. */
uint64_t wo_hash_bytes(uint64_t seed, const void *bytes, size_t size);

static inline uint64_t wo_hash_pair(uint64_t a, uint64_t b) {
    uint64_t mixed = (a ^ (a >> 29)) * 0xbf58476d1ce4e5b9U + b;
    mixed = (mixed ^ (mixed >> 32)) * 0x94d049bb133111ebU;
    return (mixed ^ (mixed >> 31)) | (uint64_t)1 << 62;
}

#endif
