/* A set of byte strings that keeps only 128 bits of each, in about 25 bytes. That two of a trillion strings are taken
 * for each other by chance is less likely than a fault of the memory. A zeroed RnHashSet is empty and ready. */
#pragma once

#include "base/error.h"

typedef struct RnHashTable RnHashTable;
typedef struct {
    RnHashTable *tables;
} RnHashSet;

bool rn_hash_set_has(const RnHashSet *set, const void *bytes, size_t size);
bool rn_hash_set_add(RnHashSet *set, const void *bytes, size_t size); /* false if it was there already */
void rn_hash_set_clear(RnHashSet *set);                               /* frees its memory */
