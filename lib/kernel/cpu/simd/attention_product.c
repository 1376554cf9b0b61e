/* The small products inside attention, in float32 or in pairs of bfloat16. */
#include "kernel/cpu/product.h"
#include "kernel/cpu/simd/attention_tile.h"
#include "kernel/cpu/vec_bfloat16.h"

enum { PRODUCT_ROWS = 6, PRODUCT_VECTORS = RN_REGISTERS == 32 ? 4 : 2, STEPS_AHEAD = 8 };

typedef RnVec MultiplyAdd(RnVec a, RnVec b, RnVec c);

RN_INLINE void multiply_in_registers(MultiplyAdd *multiply_add, const RnTileProduct *p, int64_t row, int rows,
                                     int64_t column, int vectors) {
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
            const RnVec x = rn_vec_load_splat(a + r * a_row_stride);
            RN_UNROLL
            for (int v = 0; v < vectors; v++)
                sums[r][v] = multiply_add(x, factors[v], sums[r][v]);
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

RN_INLINE void multiply_panel(MultiplyAdd *multiply_add, const RnTileProduct *p, int64_t column, int vectors,
                              RnPrefetch *prefetch) {
    int64_t row = 0;
    for (; row + PRODUCT_ROWS <= p->rows; row += PRODUCT_ROWS) {
        prefetch_rows(prefetch);
        multiply_in_registers(multiply_add, p, row, PRODUCT_ROWS, column, vectors);
    }
    RN_UNROLL
    for (int rows = 1; rows < PRODUCT_ROWS; rows++)
        if (row + rows == p->rows)
            multiply_in_registers(multiply_add, p, row, rows, column, vectors);
}

RN_INLINE void multiply(MultiplyAdd *multiply_add, const RnTileProduct p, RnPrefetch *prefetch) {
    for (int64_t column = 0; column < p.width;) {
        /* One vector on its own would leave the multipliers waiting. */
        const int64_t left = (p.width - column) / RN_LANES;
        const int64_t taken = left == PRODUCT_VECTORS + 1 ? (left + 1) / 2 : RN_MIN(left, PRODUCT_VECTORS);
        RN_UNROLL
        for (int vectors = 1; vectors <= PRODUCT_VECTORS; vectors++)
            if (vectors == taken)
                multiply_panel(multiply_add, &p, column, vectors, prefetch);
        column += taken * RN_LANES;
    }
}

#ifdef RN_BFLOAT16
RN_BFLOAT16 static void multiply_pairs(RnTileProduct p, float *room, RnPrefetch *prefetch) {
    const int64_t pairs = rn_divide_up(p.depth, 2);
    if (p.a_depth_stride == 1) {
        const RnMatrix a = {p.a, p.a_row_stride, false};
        p.a_row_stride = rn_whole_vectors(pairs);
        RN_PER_ISA(pack_pairs)(a, p.rows, p.depth, room, p.a_row_stride);
    } else {
        const RnSubmatrix a = {p.a, p.a_depth_stride, p.depth, p.rows};
        p.a_depth_stride = rn_whole_vectors(p.rows);
        RN_PER_ISA(pack_operand)(true, a, false, room, p.a_depth_stride);
    }
    p.a = room;
    p.depth = pairs;
    multiply(rn_pairs_dot, p, prefetch);
}
#endif

void RN_PER_ISA(tile_product)(const RnScoreTile *tile, const RnTileProduct *product) {
#ifdef RN_BFLOAT16
    if (tile->table->rounds) {
        multiply_pairs(*product, tile->pairs, tile->prefetch);
        return;
    }
#endif
    multiply(rn_vec_fma, *product, tile->prefetch);
}

void RN_PER_ISA(pack_operand)(bool rounds, RnSubmatrix from, bool transposed, float *to, int64_t stride) {
    const int64_t depth = transposed ? from.columns : from.rows, width = transposed ? from.rows : from.columns;
    const RnPacking packing = {{from.data, from.stride, transposed}, depth, width, to, stride, .bfloat16 = true};
    if (rounds)
        RN_PER_ISA(pack_panels)(&packing);
    else if (transposed)
        rn_pack_transposed(from, to, stride);
    else if (to != from.data)
        rn_pack_rows(from, to, stride);
}

void RN_PER_ISA(pack_block)(const RnScoreTile *tile, RnSubmatrix block, bool transposed, float *to, int64_t stride) {
    const RnPacking halves = {
        {block.data, 2 * block.stride, false}, block.rows, 2 * block.columns, to, .width = stride};
    if (tile->call->dtype != RN_BF16)
        RN_PER_ISA(pack_operand)(tile->table->rounds, block, transposed, to, stride);
    else if (transposed)
        rn_pack_transposed(block, to, stride);
    else
        RN_PER_ISA(pair_up_rows)(&halves);
}
