/* Copies the operands of products into the order in which the tiles read them. */
#include "kernel/cpu/product.h"
#include "kernel/cpu/vec_bfloat16.h"

/* Loads one vector of packed elements from `count` (1 or more) consecutive floats. */
typedef RnVec LoadAlong(const float *from, int64_t count);
/* Makes one vector of packed elements from two rows. */
typedef RnVec Join(RnVec first, RnVec second);

RN_INLINE RnVec first_row(RnVec first, RnVec second) {
    (void)second;
    return first;
}

/* `depth` is how many values of k go into one packed element. */
RN_INLINE void pack_rows(int depth, Join *join, const RnPacking *packing) {
    const RnPacking p = *packing;
    const int64_t panel_size = rn_divide_up(p.k, depth) * p.width;
    for (int64_t row = 0; row < p.k; row += depth) {
        const float *from = p.from.data + row * p.from.stride;
        const bool has_second = depth == 2 && row + 1 < p.k;
        float *to = p.to + row / depth * p.width;
        for (int64_t start = 0; start < p.n; start += p.width, to += panel_size) {
            for (int64_t c = start; c < RN_MIN(start + p.width, p.n); c += RN_LANES) {
                const RnVec first = rn_vec_load_part(from + c, p.n - c);
                const RnVec second = has_second ? rn_vec_load_part(from + p.from.stride + c, p.n - c) : rn_vec_zero();
                rn_vec_store(to + c - start, join(first, second));
                if (p.column_sums)
                    rn_vec_put((RnTarget){p.column_sums, true}, c, depth == 2 ? first + second : first, p.n - c);
            }
        }
    }
}

RN_INLINE void transpose_square(int depth, LoadAlong *load, const float *from, int64_t stride, int64_t columns,
                                int64_t k, float *to, int64_t width) {
    RnVec square[RN_LANES];
    RN_UNROLL
    for (int i = 0; i < RN_LANES; i++)
        square[i] = i < columns ? load(from + i * stride, k) : rn_vec_zero();
    rn_vec_transpose(square);
    RN_UNROLL
    for (int i = 0; i < RN_LANES; i++)
        if (i * depth < k)
            rn_vec_store(to + i * width, square[i]);
}

RN_INLINE void pack_columns(int depth, LoadAlong *load, const RnPacking *packing) {
    const RnPacking p = *packing;
    const int64_t panel_size = rn_divide_up(p.k, depth) * p.width, step = depth * RN_LANES, stride = p.from.stride;
    for (int64_t c = 0; c < p.n; c += RN_LANES) {
        const float *from = p.from.data + c * stride;
        float *to = p.to + c / p.width * panel_size + c % p.width;
        for (int64_t row = 0; row < p.k; row += step, to += RN_LANES * p.width) {
            if (p.n - c >= RN_LANES && p.k - row >= step)
                transpose_square(depth, load, from + row, stride, RN_LANES, step, to, p.width);
            else
                transpose_square(depth, load, from + row, stride, p.n - c, p.k - row, to, p.width);
        }
    }
}

#ifdef RN_BFLOAT16
RN_BFLOAT16 RN_INLINE RnVec load_pairs(const float *from, int64_t count) {
    const RnVec high = count > RN_LANES ? rn_vec_load_part(from + RN_LANES, count - RN_LANES) : rn_vec_zero();
    return rn_pairs_of_neighbours(rn_vec_load_part(from, count), high);
}

RN_BFLOAT16 static void pack_panels_of_pairs(const RnPacking *packing) {
    if (packing->from.transposed)
        pack_columns(2, load_pairs, packing);
    else
        pack_rows(2, rn_pairs_of_lanes, packing);
}

RN_BFLOAT16 void RN_PER_ISA(pack_pairs)(RnMatrix from, int64_t rows, int64_t k, float *to, int64_t to_stride) {
    for (int64_t r = 0; r < rows; r++)
        for (int64_t p = 0; p < k; p += 2 * RN_LANES)
            rn_vec_store(to + r * to_stride + p / 2, load_pairs(from.data + r * from.stride + p, k - p));
}
#endif

void RN_PER_ISA(pack_panels)(const RnPacking *packing) {
#ifdef RN_BFLOAT16
    if (packing->bfloat16) {
        pack_panels_of_pairs(packing);
        return;
    }
#endif
    if (packing->from.transposed)
        pack_columns(1, rn_vec_load_part, packing);
    else
        pack_rows(1, first_row, packing);
}
