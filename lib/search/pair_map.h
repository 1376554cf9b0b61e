/* The edges of a trie: a hash map from (node, symbol) to node, none of them negative.
 * It takes a third of the memory of an RnMap, which counts for n-grams. A zeroed RnPairMap is empty and ready. */
#pragma once

#include "base/error.h"

typedef struct RnPairSlot RnPairSlot;
typedef struct {
    RnPairSlot *slots;
    size_t count, capacity;
} RnPairMap;

int32_t rn_pair_map_find(const RnPairMap *map, int32_t node, int32_t symbol); /* -1 if absent */
/* The pair must be new. */
RN_MUST_USE bool rn_pair_map_insert(RnPairMap *map, int32_t node, int32_t symbol, int32_t child, RnError *err);
void rn_pair_map_clear(RnPairMap *map); /* keeps the memory */
void rn_pair_map_free(RnPairMap *map);
