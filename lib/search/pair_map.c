#include "search/pair_map.h"

#include <string.h>

#include "base/memory.h"
#include "kernel/random.h"

struct RnPairSlot {
    int32_t node, symbol, child; /* all -1 in a free slot */
};

static RnPairSlot *probe(const RnPairMap *map, int32_t node, int32_t symbol) {
    size_t at = rn_random_fold((uint64_t)node, (uint64_t)symbol);
    for (;; at++) {
        RnPairSlot *slot = &map->slots[at & (map->capacity - 1)];
        if (slot->child < 0 || (slot->node == node && slot->symbol == symbol))
            return slot;
    }
}

int32_t rn_pair_map_find(const RnPairMap *map, int32_t node, int32_t symbol) {
    return map->count ? probe(map, node, symbol)->child : -1;
}

static bool grow(RnPairMap *map, RnError *err) {
    RnPairMap larger = {.capacity = RN_MAX(2 * map->capacity, 256)};
    larger.slots = rn_try_alloc(larger.capacity, sizeof *larger.slots, err);
    if (!larger.slots)
        return false;
    rn_pair_map_clear(&larger);
    for (const RnPairSlot *slot = map->slots; larger.count < map->count; slot++) {
        if (slot->child >= 0) {
            *probe(&larger, slot->node, slot->symbol) = *slot;
            larger.count++;
        }
    }
    free(map->slots);
    *map = larger;
    return true;
}

bool rn_pair_map_insert(RnPairMap *map, int32_t node, int32_t symbol, int32_t child, RnError *err) {
    if (3 * map->count >= 2 * map->capacity && !grow(map, err))
        return false;
    *probe(map, node, symbol) = (RnPairSlot){node, symbol, child};
    map->count++;
    return true;
}

void rn_pair_map_clear(RnPairMap *map) {
    if (map->slots)
        memset(map->slots, -1, map->capacity * sizeof *map->slots);
    map->count = 0;
}

void rn_pair_map_free(RnPairMap *map) {
    free(map->slots);
    *map = (RnPairMap){0};
}
