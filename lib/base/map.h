/* A hash map from byte strings to integers. It copies its keys. A zeroed RnMap is empty and ready. */
#pragma once

#include "base/arena.h"

typedef struct RnMapSlot RnMapSlot;
typedef struct {
    RnMapSlot *slots;
    size_t count, capacity;
    RnArena keys;
} RnMap;

uint64_t rn_hash(const void *bytes, size_t size);
uint64_t rn_hash_with_seed(const void *bytes, size_t size, uint64_t seed);
/* The value's place, valid until the next insertion, or NULL. */
int64_t *rn_map_find(const RnMap *map, const void *key, size_t size);
/* False, and no change, if the key is there already. */
bool rn_map_insert(RnMap *map, const void *key, size_t size, int64_t value);
void rn_map_free(RnMap *map);
