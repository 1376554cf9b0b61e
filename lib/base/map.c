#include "base/map.h"

#include "base/memory.h"

#include <string.h>

/* Open addressing with linear probing, at most half full. */
struct RnMapSlot {
    const void *key; /* NULL in a free slot */
    size_t size;
    uint64_t hash;
    int64_t value;
};

static uint64_t mix(uint64_t bits) {
    __uint128_t product = (__uint128_t)bits * 0x9E3779B97F4A7C15u;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

uint64_t rn_hash(const void *bytes, size_t size) {
    return rn_hash_with_seed(bytes, size, 1);
}

uint64_t rn_hash_with_seed(const void *bytes, size_t size, uint64_t seed) {
    const uint8_t *at = bytes;
    uint64_t hash = mix(size + seed), word;
    for (; size >= sizeof word; size -= sizeof word, at += sizeof word) {
        memcpy(&word, at, sizeof word);
        hash = mix(hash ^ word);
    }
    for (word = 0; size > 0; size--)
        word = word << 8 | *at++;
    return mix(mix(hash ^ word));
}

/* The key's slot, or the free one where it belongs. */
static RnMapSlot *probe(const RnMap *map, const void *key, size_t size, uint64_t hash) {
    for (uint64_t i = hash;; i++) {
        RnMapSlot *slot = &map->slots[i & (map->capacity - 1)];
        if (!slot->key || (slot->hash == hash && slot->size == size && (!size || !memcmp(slot->key, key, size))))
            return slot;
    }
}

static void grow(RnMap *map) {
    RnMapSlot *old = map->slots;
    size_t old_capacity = map->capacity;
    map->capacity = RN_MAX(2 * old_capacity, 16);
    map->slots = rn_alloc(map->capacity, sizeof *map->slots);
    for (size_t i = 0; i < old_capacity; i++)
        if (old[i].key)
            *probe(map, old[i].key, old[i].size, old[i].hash) = old[i];
    free(old);
}

int64_t *rn_map_find(const RnMap *map, const void *key, size_t size) {
    if (!map->count)
        return NULL;
    RnMapSlot *slot = probe(map, key, size, rn_hash(key, size));
    return slot->key ? &slot->value : NULL;
}

bool rn_map_insert(RnMap *map, const void *key, size_t size, int64_t value) {
    if (2 * map->count >= map->capacity)
        grow(map);
    uint64_t hash = rn_hash(key, size);
    RnMapSlot *slot = probe(map, key, size, hash);
    if (slot->key)
        return false;
    *slot = (RnMapSlot){rn_arena_copy(&map->keys, key, size), size, hash, value};
    map->count++;
    return true;
}

void rn_map_free(RnMap *map) {
    free(map->slots);
    rn_arena_free(&map->keys);
    *map = (RnMap){0};
}
