/* Products of very few rows with a transposed matrix, which is turned in registers on its way and never stored. */
#include "kernel/cpu/product.h"

RN_INLINE void add_square(int rows, const float *const a[], int64_t p, const float *b, int64_t stride, int64_t columns,
                          int64_t depth, RnVec sums[]) {
    RnVec square[RN_LANES];
    RN_UNROLL
    for (int i = 0; i < RN_LANES; i++)
        square[i] = i < columns ? rn_vec_load_part(b + i * stride + p, depth) : rn_vec_zero();
    rn_vec_transpose(square);
    RN_UNROLL
    for (int i = 0; i < RN_LANES; i++) {
        RN_UNROLL
        for (int r = 0; r < rows; r++)
            if (i < depth)
                sums[r] = rn_vec_fma(rn_vec_load_splat(a[r] + p + i), square[i], sums[r]);
    }
}

/* Rows past the block's last repeat it. */
RN_INLINE void multiply_columns(int rows, const RnBlockProduct *block, int64_t column, RnVec *results) {
    const int64_t columns = block->n - column, stride = block->b_step, k = block->k;
    const float *a[RN_SKINNY_ROWS], *b = block->b + column * stride;
    RnVec sums[RN_SKINNY_ROWS] = {0};
    for (int r = 0; r < rows; r++)
        a[r] = block->a + RN_MIN(r, block->m - 1) * block->a_stride;
    int64_t p = 0;
    for (; columns >= RN_LANES && p + RN_LANES <= k; p += RN_LANES) {
        rn_prefetch_next_rows(b, stride, k, p, RN_LANES);
        add_square(rows, a, p, b, stride, RN_LANES, RN_LANES, sums);
    }
    for (; p < k; p += RN_LANES)
        add_square(rows, a, p, b, stride, columns, k - p, sums);
    for (int r = 0; r < rows; r++)
        results[r] = sums[r];
}

void RN_PER_ISA(multiply_skinny_block)(const RnBlockProduct *block) {
    for (int64_t column = 0; column < block->n; column += RN_LANES) {
        const int64_t count = RN_MIN(RN_LANES, block->n - column);
        RnVec sums[RN_SKINNY_ROWS];
        if (block->m == 1)
            multiply_columns(1, block, column, sums);
        else
            multiply_columns(RN_SKINNY_ROWS, block, column, sums);
        for (int64_t r = 0; r < block->m; r++) {
            float *y = block->y.data + r * block->y_stride + column;
            if (block->y.add)
                sums[r] += rn_vec_load_part(y, count);
            if (!block->finish)
                rn_vec_store_part(y, sums[r], count);
        }
        if (block->finish) {
            RnLastStep finish = *block->finish;
            finish.column += column;
            RN_PER_ISA(finish_block)(&finish, (const float *)sums, RN_LANES, block->m, count);
        }
    }
}
