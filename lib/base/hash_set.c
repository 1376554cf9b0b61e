#include "base/hash_set.h"

#include "base/map.h"
#include "base/memory.h"

enum { TABLES = 64 }; /* which grow one at a time, so that memory is never needed twice */

typedef struct {
    uint64_t place, check; /* the check is odd, or 0 in a free slot */
} Hash;

/* Open addressing with linear probing, at most four fifths full. */
struct RnHashTable {
    Hash *slots;
    size_t count, capacity;
};

static Hash hash_of(const void *bytes, size_t size) {
    return (Hash){rn_hash(bytes, size), rn_hash_with_seed(bytes, size, 0xd1b54a32d192ed03u) | 1};
}

/* The hash's slot, or the free one where it belongs. */
static Hash *probe(const RnHashTable *table, Hash hash) {
    for (size_t i = hash.place / TABLES % table->capacity;; i = i + 1 < table->capacity ? i + 1 : 0) {
        Hash *slot = &table->slots[i];
        if (!slot->check || (slot->check == hash.check && slot->place == hash.place))
            return slot;
    }
}

static void grow(RnHashTable *table) {
    const RnHashTable old = *table;
    table->capacity = old.capacity + old.capacity / 2 + 8;
    table->slots = rn_alloc(table->capacity, sizeof *table->slots);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].check)
            *probe(table, old.slots[i]) = old.slots[i];
    free(old.slots);
}

bool rn_hash_set_has(const RnHashSet *set, const void *bytes, size_t size) {
    const Hash hash = hash_of(bytes, size);
    const RnHashTable *table = set->tables ? &set->tables[hash.place % TABLES] : NULL;
    return table && table->count > 0 && probe(table, hash)->check;
}

bool rn_hash_set_add(RnHashSet *set, const void *bytes, size_t size) {
    const Hash hash = hash_of(bytes, size);
    if (!set->tables)
        set->tables = rn_alloc(TABLES, sizeof *set->tables);
    RnHashTable *table = &set->tables[hash.place % TABLES];
    if (5 * table->count >= 4 * table->capacity || table->count + 1 >= table->capacity)
        grow(table);
    Hash *slot = probe(table, hash);
    if (slot->check)
        return false;
    *slot = hash;
    table->count++;
    return true;
}

void rn_hash_set_clear(RnHashSet *set) {
    for (size_t i = 0; set->tables && i < TABLES; i++)
        free(set->tables[i].slots);
    free(set->tables);
    set->tables = NULL;
}
