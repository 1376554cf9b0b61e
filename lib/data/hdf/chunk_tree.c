/* Asking the library for a chunk costs more than reading it, and holds the lock. So the B-tree that lists unfiltered
 * chunks in the format that h5py writes by default is walked here. Anything unexpected is left to the library. */
#include "data/hdf/private.h"

#ifdef RN_HAVE_HDF5

#include <stdlib.h>
#include <string.h>

enum { OBJECT_PREFIX = 16, MESSAGE_PREFIX = 8, OBJECT_BYTES = 256, LAYOUT_MESSAGE = 8 };
enum { NODE_PREFIX = 24, NODE_ENTRIES = 64, MAX_ENTRY_BYTES = 24 + 8 * RN_MAX_AXES, MAX_LEVEL = 8 };

typedef struct {
    char bytes[NODE_PREFIX + NODE_ENTRIES * MAX_ENTRY_BYTES];
    size_t level, count, entry_size;
} Node;

/* Of a chunk, or above the leaves of the first chunk below, with the address of the next node. */
typedef struct {
    uint64_t size, row, column, address;
} Entry;

typedef RN_LIST(RnHdf5Leaf) Leaves;

static uint64_t number_at(const char *bytes, size_t size) {
    uint64_t number = 0;
    memcpy(&number, bytes, size);
    return number;
}

static bool read_bytes(const RnHdf5Array *array, uint64_t address, size_t size, char *into) {
    RnHdf5File *file = array->storage->file;
    RnError ignored;
    return address <= file->size && size <= file->size - address &&
           rn_hdf5_read_directly(file, address, size, into, &ignored);
}

static bool read_node(const RnHdf5Array *array, uint64_t address, Node *node) {
    node->entry_size = 24 + 8 * (size_t)array->form.ndim;
    if (!read_bytes(array, address, NODE_PREFIX + NODE_ENTRIES * node->entry_size, node->bytes))
        return false;
    node->level = number_at(node->bytes + 5, 1);
    node->count = number_at(node->bytes + 6, 2);
    return memcmp(node->bytes, "TREE\1", 5) == 0 && node->count >= 1 && node->count <= NODE_ENTRIES;
}

/* An array of one axis has 0 in the column's place. */
static Entry entry_of(const Node *node, size_t index) {
    const char *bytes = node->bytes + NODE_PREFIX + index * node->entry_size;
    return (Entry){number_at(bytes, 4), number_at(bytes + 8, 8), number_at(bytes + 16, 8),
                   number_at(bytes + node->entry_size - 8, 8)};
}

/* 0 unless the file's addresses have 8 bytes and count from its start. */
static uint64_t header_address(const RnHdf5Storage *storage) {
    uint64_t address = 0;
#ifndef H5_NO_DEPRECATED_SYMBOLS /* the one call that gives it in every version */
    rn_hdf5_lock();
    const hid_t creation = H5Fget_create_plist(storage->file->id);
    size_t address_size = 0, length_size = 0;
    hsize_t user_block = 1;
    H5G_stat_t status;
    if (H5Pget_sizes(creation, &address_size, &length_size) >= 0 && address_size == 8 && length_size == 8 &&
        H5Pget_userblock(creation, &user_block) >= 0 && user_block == 0) {
        H5G_stat_t root; /* a link may lead to another file */
        if (H5Gget_objinfo(storage->file->id, "/", true, &root) >= 0 &&
            H5Gget_objinfo(storage->file->id, storage->name, true, &status) >= 0 && status.fileno[0] == root.fileno[0])
            address = status.objno[0];
    }
    rn_hdf5_release(creation);
    rn_hdf5_unlock(true);
#else
    (void)storage;
#endif
    return address;
}

static uint64_t root_address(const RnHdf5Array *array) {
    char bytes[OBJECT_PREFIX + OBJECT_BYTES];
    const uint64_t address = header_address(array->storage);
    if (address == 0 || !read_bytes(array, address, sizeof bytes, bytes) || bytes[0] != 1)
        return 0;
    const char layout[] = {3, H5D_CHUNKED, (char)(array->form.ndim + 1)}; /* version, class and axes */
    const size_t end = OBJECT_PREFIX + RN_MIN(number_at(bytes + 8, 4), OBJECT_BYTES);
    for (size_t at = OBJECT_PREFIX; at + MESSAGE_PREFIX + sizeof layout + 8 <= end;
         at += MESSAGE_PREFIX + number_at(bytes + at + 2, 2))
        if (number_at(bytes + at, 2) == LAYOUT_MESSAGE &&
            memcmp(bytes + at + MESSAGE_PREFIX, layout, sizeof layout) == 0)
            return number_at(bytes + at + MESSAGE_PREFIX + sizeof layout, 8);
    return 0;
}

static bool list_leaves(const RnHdf5Array *array, uint64_t address, size_t level_above, Leaves *leaves) {
    Node node;
    if (!read_node(array, address, &node) || node.level >= level_above ||
        leaves->count > array->storage->file->size / (NODE_ENTRIES * node.entry_size))
        return false;
    if (node.level == 0)
        RN_PUSH(leaves, (RnHdf5Leaf){0, address});
    for (size_t i = 0; node.level > 0 && i < node.count; i++) {
        const Entry entry = entry_of(&node, i);
        if (node.level == 1)
            RN_PUSH(leaves, (RnHdf5Leaf){entry.row + (entry.column > 0), entry.address});
        else if (!list_leaves(array, entry.address, node.level, leaves))
            return false;
    }
    return true;
}

bool rn_hdf5_index_chunks(const RnHdf5Array *array) {
    RnHdf5Storage *storage = array->storage;
    const uint64_t root = root_address(array);
    Leaves leaves = {0};
    if (root > 0 && list_leaves(array, root, MAX_LEVEL + 1, &leaves)) {
        storage->leaves = rn_arena_copy(&storage->file->arena, leaves.items, leaves.count * sizeof *leaves.items);
        storage->leaf_count = leaves.count;
    }
    free(leaves.items);
    return storage->leaf_count > 0;
}

static size_t find_leaf(const RnHdf5Storage *storage, uint64_t row) {
    size_t low = 0, high = storage->leaf_count;
    while (high - low > 1) {
        const size_t middle = (low + high) / 2;
        *(storage->leaves[middle].first_row <= row ? &low : &high) = middle;
    }
    return low;
}

/* Chunks are narrow, so a call for each of their rows would cost more than the copying. */
static void copy_rows(char *to, size_t to_step, const char *from, size_t from_step, size_t rows, size_t size) {
    enum { PIECE = 16 };
    for (; rows > 0; rows--, to += to_step, from += from_step) {
        if (size < PIECE)
            memcpy(to, from, size);
        for (size_t done = 0; size >= PIECE && done < size; done += PIECE)
            memcpy(to + RN_MIN(done, size - PIECE), from + RN_MIN(done, size - PIECE), PIECE);
    }
}

typedef struct {
    const RnHdf5Array *array;
    uint64_t first, end;  /* the rows wanted */
    uint64_t row, column; /* of the chunk that must come next */
    char *into;
    RnBuffer scratch;
    bool is_damaged;
} Reading;

static bool take_chunk(Reading *reading, Entry entry) {
    const RnHdf5Array *array = reading->array;
    const size_t height = (size_t)array->storage->band_rows, step = (size_t)array->storage->chunk_columns;
    const size_t columns = array->form.ndim > 1 ? (size_t)array->form.shape[1] : 1;
    const size_t row = rn_array_row_bytes(&array->form), cell = row / columns, width = step * cell;
    reading->is_damaged = entry.size != height * width || entry.address > array->storage->file->size;
    if (reading->is_damaged || entry.row != reading->row || entry.column != reading->column)
        return false;
    const uint64_t first = RN_MAX(entry.row, reading->first), rows = RN_MIN(entry.row + height, reading->end) - first;
    char *into = reading->into + (first - reading->first) * row + entry.column * cell;
    if ((width != row && !rn_buffer_reserve(&reading->scratch, height * width, &(RnError){0})) ||
        !read_bytes(array, entry.address + (first - entry.row) * width, rows * width,
                    width == row ? into : reading->scratch.data))
        return false;
    if (width != row)
        copy_rows(into, row, reading->scratch.data, width, rows, RN_MIN(width, row - entry.column * cell));
    reading->column = entry.column + step < columns ? entry.column + step : 0;
    reading->row += reading->column == 0 ? height : 0;
    return true;
}

bool rn_hdf5_read_chunks(const RnHdf5Array *array, int64_t first, int64_t rows, char *into, bool *is_damaged) {
    const RnHdf5Storage *storage = array->storage;
    const uint64_t band = (uint64_t)(first - first % storage->band_rows);
    Reading reading = {array, (uint64_t)first, (uint64_t)(first + rows), .row = band, .into = into};
    bool ok = true;
    for (size_t leaf = find_leaf(storage, band); ok && reading.row < reading.end; leaf++) {
        Node node;
        ok = leaf < storage->leaf_count && read_node(array, storage->leaves[leaf].address, &node) && node.level == 0;
        for (size_t i = 0; ok && i < node.count && reading.row < reading.end; i++)
            ok = entry_of(&node, i).row < band || take_chunk(&reading, entry_of(&node, i));
    }
    rn_buffer_free(&reading.scratch);
    *is_damaged = reading.is_damaged;
    return ok;
}

#endif
