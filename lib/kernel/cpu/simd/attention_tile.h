/* What attention's forward and backward kernels share: the scores of a tile of queries against a block of keys.
 *
 * With relative positions, the tile is also multiplied with the band of the table that its distances cover. Each row
 * of that product is then added to its scores from a different column on, which is all that the shift costs. */
#pragma once

#include "kernel/carve.h"
#include "kernel/cpu/simd.h"
#include "kernel/cpu/simd/pack.h"
#include "kernel/cpu/vec_typed.h"
#include "kernel/sequence_math.h"

/* The strides are odd numbers of cache lines, so that a column spreads over all sets of the cache. */
enum {
    RN_TILE_QUERIES = 24,
    RN_TILE_KEYS = 256,
    RN_SCORE_STRIDE = RN_TILE_KEYS + 16,
    RN_BAND_STRIDE = RN_TILE_KEYS + 80,
};
_Static_assert(RN_BAND_STRIDE >= RN_TILE_KEYS + RN_TILE_QUERIES + 2 * RN_LANES, "a band starts at a whole vector");

/* A head's rows lie far apart, which defeats the hardware's prefetching. So rows that are needed soon are listed, and
 * the products fetch a few before each register tile, those listed last first. */
typedef struct {
    RnSubmatrix blocks[12];
    int count;
    int64_t rows_at_once;
} RnPrefetch;

/* c[rows, width] = a[rows, depth] b[depth, width], in the cache. `width` is whole vectors, b is from pack_operand(),
 * and one of a's strides is 1. */
typedef struct {
    int64_t rows, width, depth;
    const float *a;
    int64_t a_row_stride, a_depth_stride;
    const float *b;
    int64_t b_stride;
    float *c;
    int64_t c_stride;
    bool add;
} RnTileProduct;
/* With `rounds`, each two rows of the operand become one of pairs. One that is not transposed may stay in place. */
void RN_PER_ISA(pack_operand)(bool rounds, RnSubmatrix from, bool transposed, float *to, int64_t stride);

/* Whether the call's products are in bfloat16. That does not depend on its lengths, so no result depends on the batch.
 */
bool RN_PER_ISA(attends_rounded)(const RnDevice *device, const RnAttention *a);

/* The distances that a call needs, with zeros after them. Distance 0 is at place `origin`. */
typedef struct {
    const RnAttention *call;
    bool rounds;    /* attends_rounded() */
    int64_t copies; /* 0 without relative positions, 1 if the heads share the table */
    int64_t origin, distances, places;
    float *by_column; /* [copies, whole vectors of key_dim, places] */
    float *by_row;    /* optional: [copies, places, whole vectors of key_dim] */
} RnPackedTable;
RnPackedTable RN_PER_ISA(carve_table)(const RnDevice *device, const RnAttention *a, bool by_row, RnCarver *carver);
void RN_PER_ISA(pack_table)(const RnDevice *device, const RnPackedTable *table);

typedef struct {
    const RnAttention *call;
    const RnPackedTable *table;
    int64_t key_width, value_width; /* the dimensions in whole vectors */
    int64_t sequence, head;
    RnPrefetch *prefetch;
    float *pairs; /* room for a rounded left operand */

    /* Set by rn_tile_take_keys(). */
    int64_t first_key, block_keys;
    float *keys_by_column; /* [key_width, RN_SCORE_STRIDE] */

    /* Set by score_tile. */
    int64_t first_query, queries;
    int64_t keys;                              /* of the block, as far as any of the queries sees them */
    float *content_queries, *position_queries; /* [queries, key_width], with their biases and scaled */
    float *scores;                             /* [queries, RN_SCORE_STRIDE], -infinity where a key is not seen */
    float largest[RN_TILE_QUERIES];
    int64_t band_start, band_width; /* places of the table */
    float *band;                    /* [queries, RN_BAND_STRIDE]; free once the scores are there */
} RnScoreTile;
RnScoreTile RN_PER_ISA(carve_tile)(const RnPackedTable *table, RnCarver *carver);
void RN_PER_ISA(tile_product)(const RnScoreTile *tile, const RnTileProduct *product);
/* pack_operand() for an rn_tile_block(). */
void RN_PER_ISA(pack_block)(const RnScoreTile *tile, RnSubmatrix block, bool transposed, float *to, int64_t stride);
/* The block must have keys, and the last query must see one of them. */
void RN_PER_ISA(score_tile)(RnScoreTile *tile, int64_t first_query, int64_t queries);

/* Query by query, straight from the keys where they lie: for calls with too few queries to pay for packing. */
void RN_PER_ISA(attention_by_rows)(RnDevice *device, const RnAttention *a);

/* For a call that is `coarse`. False if this CPU has no faster way for it. */
bool RN_PER_ISA(attend_coarsely)(RnDevice *device, const RnAttention *a);

static inline void rn_tile_multiply(const RnScoreTile *tile, RnTileProduct product) {
    RN_PER_ISA(tile_product)(tile, &product);
}

/* Of the packed operand that has so many rows. */
static inline int64_t rn_operand_rows(const RnPackedTable *table, int64_t rows) {
    return table->rounds ? rn_divide_up(rows, 2) : rows;
}

/* Some queries or keys of one head of a sequence. */
typedef struct {
    int64_t sequence, head, first, count;
} RnHeadRows;

/* The call's dtype may be bfloat16, whose pairs then count as floats here. */
static inline RnSubmatrix rn_head_words(const RnAttention *a, const RnLayout *layout, RnHeadRows rows,
                                        const float *data, const RnHeads *strides, int64_t dim) {
    const int64_t offset = rn_heads_offset(strides, layout->offsets[rows.sequence] + rows.first, rows.head);
    if (a->dtype == RN_BF16)
        return (RnSubmatrix){data + offset / 2, strides->row_stride / 2, rows.count, dim / 2};
    return (RnSubmatrix){data + offset, strides->row_stride, rows.count, dim};
}

/* Lists rows of `data` for prefetching, unless it is NULL or the list is full. */
static inline void rn_tile_expect(const RnScoreTile *tile, const RnLayout *layout, RnHeadRows rows, const float *data,
                                  const RnHeads *strides, int64_t dim) {
    RnPrefetch *prefetch = tile->prefetch;
    if (!data || rows.count <= 0 || prefetch->count == RN_COUNT(prefetch->blocks))
        return;
    prefetch->blocks[prefetch->count++] = rn_head_words(tile->call, layout, rows, data, strides, dim);
}

static inline void rn_tile_expect_keys(const RnScoreTile *tile, RnHeadRows rows, const float *k, const float *v) {
    const RnAttention *a = tile->call;
    rn_tile_expect(tile, a->keys, rows, v, &a->v, a->value_dim);
    rn_tile_expect(tile, a->keys, rows, k, &a->k, a->key_dim);
}

/* At most one tile of them. */
static inline void rn_tile_expect_queries(const RnScoreTile *tile, RnHeadRows rows, const float *q, const float *y) {
    const RnAttention *a = tile->call;
    rows.count = RN_MIN(rows.count, RN_TILE_QUERIES);
    rn_tile_expect(tile, a->queries, rows, y, &(RnHeads){NULL, a->heads * a->value_dim, a->value_dim}, a->value_dim);
    rn_tile_expect(tile, a->queries, rows, q, &a->q, a->key_dim);
}

/* The keys or the values of the block. */
static inline RnSubmatrix rn_tile_block(const RnScoreTile *tile, const RnHeads *heads, int64_t dim) {
    const RnHeadRows rows = {tile->sequence, tile->head, tile->first_key, tile->block_keys};
    return rn_head_words(tile->call, tile->call->keys, rows, heads->data, heads, dim);
}

static inline void rn_tile_take_keys(RnScoreTile *tile, int64_t first_key, int64_t count) {
    tile->first_key = first_key;
    tile->block_keys = count;
    /* With fewer keys, there is less arithmetic to hide the same rows behind. */
    tile->prefetch->count = 0;
    tile->prefetch->rows_at_once = 1 + 16 * RN_LANES / count;
    const RnSubmatrix keys = rn_tile_block(tile, &tile->call->k, tile->call->key_dim);
    RN_PER_ISA(pack_block)(tile, keys, true, tile->keys_by_column, RN_SCORE_STRIDE);
}

/* The index of a query of the sequence in log_sums, which is also its row in y and for the dropout. */
static inline int64_t rn_tile_output(const RnScoreTile *tile, int64_t query) {
    return (tile->call->queries->offsets[tile->sequence] + query) * tile->call->heads + tile->head;
}

/* The column of the band at which a row of the tile meets the block's first key. */
static inline int64_t rn_tile_shift(const RnScoreTile *tile, int64_t row) {
    return tile->table->origin + tile->first_key - (tile->first_query + row) - tile->band_start;
}

/* The size of equal parts of `count` that are at most `most`, in multiples of `step`, as `most` is. */
static inline int64_t rn_even_part(int64_t count, int64_t most, int64_t step) {
    return count ? rn_round_up(rn_divide_up(count, rn_divide_up(count, most)), step) : most;
}
