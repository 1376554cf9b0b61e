#include "kernel/cpu/simd/attention_tile.h"

enum { PRODUCT_ROWS = 6, PRODUCT_VECTORS = RN_REGISTERS == 32 ? 4 : 2, STEPS_AHEAD = 8 };

RN_INLINE void multiply_in_registers(const RnTileProduct *p, int64_t row, int rows, int64_t column, int vectors) {
    const int64_t a_row_stride = p->a_row_stride, a_depth_stride = p->a_depth_stride;
    const int64_t b_stride = p->b_stride, c_stride = p->c_stride;
    const float *a = p->a + row * a_row_stride, *b = p->b + column;
    float *c = p->c + row * c_stride + column;
    RnVec sums[PRODUCT_ROWS][PRODUCT_VECTORS];
    RN_UNROLL
    for (int i = 0; i < rows * vectors; i++)
        sums[i / vectors][i % vectors] = rn_vec_zero();
    for (int64_t k = p->depth; k > 0; k--, a += a_depth_stride, b += b_stride) {
        RnVec factors[PRODUCT_VECTORS];
        __builtin_prefetch(b + STEPS_AHEAD * b_stride);
        RN_UNROLL
        for (int v = 0; v < vectors; v++)
            factors[v] = rn_vec_load(b + v * RN_LANES);
        RN_UNROLL
        for (int r = 0; r < rows; r++) {
            const RnVec x = rn_vec_splat(a[r * a_row_stride]);
            RN_UNROLL
            for (int v = 0; v < vectors; v++)
                sums[r][v] = rn_vec_fma(x, factors[v], sums[r][v]);
        }
    }
    if (p->add) {
        RN_UNROLL
        for (int i = 0; i < rows * vectors; i++)
            sums[i / vectors][i % vectors] += rn_vec_load(c + i / vectors * c_stride + i % vectors * RN_LANES);
    }
    RN_UNROLL
    for (int i = 0; i < rows * vectors; i++)
        rn_vec_store(c + i / vectors * c_stride + i % vectors * RN_LANES, sums[i / vectors][i % vectors]);
}

RN_INLINE void prefetch_rows(RnPrefetch *prefetch) {
    if (prefetch->count == 0)
        return;
    RnSubmatrix *block = &prefetch->blocks[prefetch->count - 1];
    const int64_t rows = RN_MIN(prefetch->rows_at_once, block->rows);
    for (int64_t r = 0; r < rows; r++)
        for (int64_t c = 0; c < block->columns; c += RN_CACHE_LINE)
            __builtin_prefetch(block->data + r * block->stride + c, 0, 2);
    block->data += rows * block->stride;
    block->rows -= rows;
    prefetch->count -= block->rows == 0;
}

RN_INLINE void multiply_panel(const RnTileProduct *p, int64_t column, int vectors, RnPrefetch *prefetch) {
    int64_t row = 0;
    for (; row + PRODUCT_ROWS <= p->rows; row += PRODUCT_ROWS) {
        prefetch_rows(prefetch);
        multiply_in_registers(p, row, PRODUCT_ROWS, column, vectors);
    }
    RN_UNROLL
    for (int rows = 1; rows < PRODUCT_ROWS; rows++)
        if (row + rows == p->rows)
            multiply_in_registers(p, row, rows, column, vectors);
}

void RN_PER_ISA(tile_product)(const RnTileProduct *product, RnPrefetch *prefetch) {
    const RnTileProduct p = *product;
    for (int64_t column = 0; column < p.width;) {
        /* One vector on its own would leave the multipliers waiting. */
        const int64_t left = (p.width - column) / RN_LANES;
        const int64_t taken = left == PRODUCT_VECTORS + 1 ? (left + 1) / 2 : RN_MIN(left, PRODUCT_VECTORS);
        RN_UNROLL
        for (int vectors = 1; vectors <= PRODUCT_VECTORS; vectors++)
            if (vectors == taken)
                multiply_panel(&p, column, vectors, prefetch);
        column += taken * RN_LANES;
    }
}

RnPackedTable RN_PER_ISA(carve_table)(const RnAttention *a, bool by_row, RnCarver *carver) {
    RnPackedTable table = {.call = a};
    if (!a->relative.table.data || a->queries->rows == 0 || a->keys->rows == 0)
        return table;
    table.copies = a->relative.table.head_stride ? a->heads : 1;
    table.origin = RN_MIN(a->queries->longest - 1, a->relative.centre);
    /* The longest queries may have no keys, and the other way round, so the table can be shorter than both. */
    table.distances =
        RN_MIN(table.origin + (a->causal ? 1 : a->keys->longest), a->relative.rows - a->relative.centre + table.origin);
    table.places = rn_round_up(table.origin + a->keys->longest, 32) + 16;
    const int64_t size = table.copies * table.places * rn_whole_vectors(a->key_dim);
    table.by_column = rn_carve_floats(carver, size);
    table.by_row = by_row ? rn_carve_floats(carver, size) : NULL;
    return table;
}

/* An item is RN_LANES places of one copy. */
static void pack_places(const void *context, RnRange span) {
    const RnPackedTable *table = context;
    const RnRelative *relative = &table->call->relative;
    const int64_t dim = table->call->key_dim, width = rn_whole_vectors(dim);
    for (int64_t item = span.begin; item < span.end; item++) {
        const int64_t copy = item * RN_LANES / table->places, place = item * RN_LANES % table->places;
        const int64_t rows = RN_MAX(0, RN_MIN(RN_LANES, table->distances - place));
        const int64_t row = rows ? relative->centre - table->origin + place : 0;
        const RnSubmatrix block = {relative->table.data + rn_heads_offset(&relative->table, row, copy),
                                   relative->table.row_stride, rows, dim};
        float *column = table->by_column + copy * width * table->places + place;
        rn_pack_transposed(block, column, table->places);
        for (int64_t d = 0; rows == 0 && d < dim; d++)
            rn_vec_store(column + d * table->places, rn_vec_zero());
        if (table->by_row) {
            float *to = table->by_row + item * RN_LANES * width;
            rn_pack_rows(block, to, width);
            memset(to + rows * width, 0, (RN_LANES - rows) * width * sizeof *to);
        }
    }
}

void RN_PER_ISA(pack_table)(const RnDevice *device, const RnPackedTable *table) {
    rn_parallel_for(device, table->copies * table->places / RN_LANES, 4 * RN_LANES * table->call->key_dim, pack_places,
                    table);
}

RnScoreTile RN_PER_ISA(carve_tile)(const RnPackedTable *table, RnCarver *carver) {
    const RnAttention *a = table->call;
    RnScoreTile tile = {a, table, rn_whole_vectors(a->key_dim), .value_width = rn_whole_vectors(a->value_dim)};
    tile.prefetch = rn_carve(carver, 1, sizeof *tile.prefetch);
    tile.keys_by_column = rn_carve_floats(carver, tile.key_width * RN_SCORE_STRIDE);
    tile.content_queries = rn_carve_floats(carver, RN_TILE_QUERIES * tile.key_width);
    tile.position_queries = rn_carve_floats(carver, RN_TILE_QUERIES * tile.key_width);
    tile.scores = rn_carve_floats(carver, RN_TILE_QUERIES * RN_SCORE_STRIDE);
    tile.band = rn_carve_floats(carver, RN_TILE_QUERIES * RN_BAND_STRIDE);
    return tile;
}

static void pack_queries(const RnScoreTile *tile, const float *bias, float *to) {
    const RnAttention *a = tile->call;
    const int64_t dim = a->key_dim, rows = tile->queries, stride = a->q.row_stride, width = tile->key_width;
    const int64_t row = a->queries->offsets[tile->sequence] + tile->first_query;
    const float *q = a->q.data + rn_heads_offset(&a->q, row, tile->head), scale = a->scale;
    for (int64_t d = 0; d < dim; d += RN_LANES) {
        const RnVec offset = bias ? rn_vec_load_part(bias + tile->head * dim + d, dim - d) : rn_vec_zero();
        for (int64_t r = 0; r < rows; r++)
            rn_vec_store(to + r * width + d, (rn_vec_load_part(q + r * stride + d, dim - d) + offset) * scale);
    }
}

static void multiply_band(RnScoreTile *tile) {
    const RnPackedTable *table = tile->table;
    const int64_t lowest = table->origin + tile->first_key - (tile->first_query + tile->queries - 1);
    tile->band_start = lowest / RN_LANES * RN_LANES;
    tile->band_width = rn_whole_vectors(lowest + tile->queries - 1 + tile->keys - tile->band_start);
    pack_queries(tile, tile->call->relative.position_bias, tile->position_queries);
    const float *columns = table->by_column + tile->head % table->copies * tile->key_width * table->places;
    rn_tile_multiply(tile, (RnTileProduct){tile->queries, tile->band_width, tile->call->key_dim, tile->position_queries,
                                           tile->key_width, 1, columns + tile->band_start, table->places, tile->band,
                                           RN_BAND_STRIDE, false});
}

/* Adds the band, hides the keys that are not seen, and finds each row's largest score. */
RN_INLINE void finish_scores(RnScoreTile *tile, bool relative) {
    const RnVec hidden = rn_vec_splat(-INFINITY);
    const int64_t keys = tile->keys;
    for (int64_t r = 0; r < tile->queries; r++) {
        const int64_t seen = tile->call->causal ? RN_MIN(keys, tile->first_query + r + 1 - tile->first_key) : keys;
        const float *band = relative ? tile->band + r * RN_BAND_STRIDE + rn_tile_shift(tile, r) : NULL;
        float *scores = tile->scores + r * RN_SCORE_STRIDE;
        RnVec largest = hidden;
        int64_t j = 0;
        for (; !relative && j + 2 * RN_LANES <= seen; j += 2 * RN_LANES)
            largest = rn_vec_max(largest, rn_vec_max(rn_vec_load(scores + j), rn_vec_load(scores + j + RN_LANES)));
        for (; j < keys; j += RN_LANES) {
            RnVec score = relative ? rn_vec_load(scores + j) + rn_vec_load(band + j) : rn_vec_load(scores + j);
            score = rn_vec_select(rn_mask_first(RN_MAX(seen - j, 0)), score, hidden);
            largest = rn_vec_max(largest, score);
            rn_vec_store(scores + j, score);
        }
        tile->largest[r] = rn_vec_largest(largest);
    }
}

void RN_PER_ISA(score_tile)(RnScoreTile *tile, int64_t first_query, int64_t queries) {
    const RnAttention *a = tile->call;
    tile->first_query = first_query;
    tile->queries = queries;
    tile->keys = a->causal ? RN_MIN(tile->block_keys, first_query + queries - tile->first_key) : tile->block_keys;
    pack_queries(tile, a->relative.content_bias, tile->content_queries);
    rn_tile_multiply(tile, (RnTileProduct){queries, rn_whole_vectors(tile->keys), a->key_dim, tile->content_queries,
                                           tile->key_width, 1, tile->keys_by_column, RN_SCORE_STRIDE, tile->scores,
                                           RN_SCORE_STRIDE, false});
    if (tile->table->copies) {
        multiply_band(tile);
        finish_scores(tile, true);
    } else {
        finish_scores(tile, false);
    }
}
