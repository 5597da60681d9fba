/* A hash map from non-zero 64-bit keys to 64-bit values. A zeroed one is empty. */
#ifndef WO_BASE_MAP_H
#define WO_BASE_MAP_H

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
void wo_map_free(wo_map *map);

/* Hashes, never zero. Recordings store them, so they must not change. */
uint64_t wo_hash_bytes(uint64_t seed, const void *bytes, size_t size);

static inline uint64_t wo_hash_pair(uint64_t a, uint64_t b) {
    uint64_t mixed = (a ^ (a >> 29)) * 0xbf58476d1ce4e5b9U + b;
    mixed = (mixed ^ (mixed >> 32)) * 0x94d049bb133111ebU;
    return (mixed ^ (mixed >> 31)) | (uint64_t)1 << 62;
}

#endif
