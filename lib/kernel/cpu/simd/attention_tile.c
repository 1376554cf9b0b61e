#include "kernel/cpu/simd/attention_tile.h"

#include "kernel/cpu/cpu.h"
#include "kernel/cpu/vec_bfloat16.h"

bool RN_PER_ISA(attends_rounded)(const RnDevice *device, const RnAttention *a) {
#ifdef RN_BFLOAT16
    return a->dtype == RN_BF16 || (a->coarse && !a->causal && ((const RnCpuDevice *)device)->has_bfloat16);
#else
    (void)device, (void)a;
    return false;
#endif
}

RnPackedTable RN_PER_ISA(carve_table)(const RnDevice *device, const RnAttention *a, bool by_row, RnCarver *carver) {
    RnPackedTable table = {a, .rounds = RN_PER_ISA(attends_rounded)(device, a)};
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
        RN_PER_ISA(pack_operand)(table->rounds, block, true, column, table->places);
        for (int64_t d = 0; rows == 0 && d < dim; d++)
            rn_vec_store(column + d * table->places, rn_vec_zero());
        if (table->by_row) {
            const int64_t all = rn_operand_rows(table, RN_LANES), filled = rn_operand_rows(table, rows);
            float *to = table->by_row + item * all * width;
            RN_PER_ISA(pack_operand)(table->rounds, block, false, to, width);
            memset(to + filled * width, 0, (all - filled) * width * sizeof *to);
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
    const int64_t longest = RN_MAX(RN_BAND_STRIDE, RN_MAX(tile.key_width, tile.value_width));
    tile.pairs = rn_carve_floats(carver, table->rounds ? RN_TILE_QUERIES * longest : 0);
    return tile;
}

RN_INLINE void pack_queries_of(RnDtype dtype, const RnScoreTile *tile, const float *bias, float *to) {
    const RnAttention *a = tile->call;
    const int64_t dim = a->key_dim, rows = tile->queries, stride = a->q.row_stride, width = tile->key_width;
    const int64_t row = a->queries->offsets[tile->sequence] + tile->first_query;
    const float *q = rn_elements_from(a->q.data, dtype, rn_heads_offset(&a->q, row, tile->head)), scale = a->scale;
    for (int64_t d = 0; d < dim; d += RN_LANES) {
        const RnVec offset = bias ? rn_vec_load_part(bias + tile->head * dim + d, dim - d) : rn_vec_zero();
        for (int64_t r = 0; r < rows; r++)
            rn_vec_store(to + r * width + d, (rn_vec_get(q, dtype, r * stride + d, dim - d) + offset) * scale);
    }
}

static void pack_queries(const RnScoreTile *tile, const float *bias, float *to) {
    RN_FOR_DTYPE(tile->call->dtype, pack_queries_of, tile, bias, to);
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
