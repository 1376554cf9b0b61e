/* Prepares the inputs of a product with packed weights. A block is transposed first, so each lane is one row. */
#include "kernel/cpu/packed_product.h"
#include "kernel/cpu/simd/pack.h"
#include "kernel/cpu/vec_bfloat16.h"

typedef RnVec Block[RN_PACKED_BLOCK];

RN_INLINE void load_square(const float *const *rows, const float *factors, int64_t first, int64_t count, RnVec *to) {
    RnVec square[RN_LANES];
    RN_UNROLL
    for (int r = 0; r < RN_LANES; r++) {
        square[r] = r < RN_STRIP_ROWS && count > 0 ? rn_vec_load_part(rows[r] + first, count) : rn_vec_zero();
        if (r < RN_STRIP_ROWS && count > 0 && factors)
            square[r] *= rn_vec_load_part(factors + first, count);
    }
    rn_vec_transpose(square);
    RN_UNROLL
    for (int i = 0; i < RN_LANES; i++)
        to[i] = square[i];
}

static void load_block(const RnPackedWeights *weights, const float *const *rows, int64_t first, RnVec *restrict block) {
    const int64_t left = rn_matrix_depth(&weights->form) - first;
    const float *factors = weights->input_factors;
    if (left >= RN_PACKED_BLOCK && !factors) {
        for (int i = 0; i < RN_PACKED_BLOCK; i += RN_LANES)
            load_square(rows, NULL, first + i, RN_LANES, block + i);
        return;
    }
    for (int i = 0; i < RN_PACKED_BLOCK; i += RN_LANES)
        load_square(rows, factors, first + i, left - i, block + i);
}

/* Each store spills over into the next, so they go in rising order. */
RN_INLINE void put(uint32_t *strip, int line, RnBits words) {
    memcpy(strip + line * RN_STRIP_ROWS, &words, sizeof words);
}

static void put_floats(const Block block, uint32_t *strip) {
    RN_UNROLL
    for (int i = 0; i < RN_PACKED_BLOCK; i++)
        put(strip, i, (RnBits)block[i]);
}

#ifdef RN_BFLOAT16
RN_BFLOAT16 static void put_pairs(const Block block, uint32_t *strip) {
    for (int i = 0; i < RN_PACKED_BLOCK; i += 2)
        put(strip, i / 2, (RnBits)rn_pairs_of_lanes(block[i], block[i + 1]));
}
#endif

/* The largest factor with which no input and no pair's sum passes 127. */
RN_INLINE RnVec factor_for_peak(const Block block) {
    RnVec peaks[2] = {rn_vec_splat(RN_SMALLEST_PEAK), rn_vec_zero()};
    RN_UNROLL
    for (int i = 0; i < RN_PACKED_BLOCK; i += 2) {
        const RnVec larger = rn_vec_max(rn_vec_abs(block[i]), rn_vec_abs(block[i + 1]));
        peaks[i / 2 % 2] = rn_vec_max(peaks[i / 2 % 2], rn_vec_max(larger, rn_vec_abs(block[i] + block[i + 1])));
    }
    return INT8_MAX / rn_vec_max(peaks[0], peaks[1]);
}

/* Lowers it until the halves' norms fit. NaN if an input is not finite. */
RN_INLINE RnVec factor_for_norm(const Block block, RnVec factor, float input_norm) {
    RnVec squares[2] = {rn_vec_zero(), rn_vec_zero()};
    RN_UNROLL
    for (int i = 0; i < RN_PACKED_BLOCK; i++) {
        const RnVec scaled = block[i] * factor;
        squares[i / 2 % 2] += scaled * scaled;
    }
    const RnVec room = input_norm / rn_vec_sqrt(rn_vec_max(squares[0], squares[1]));
    return factor * rn_vec_min(rn_vec_splat(1), room) + (squares[0] + squares[1]) * 0;
}

/* The start of a sum that takes the weights' offset out again: in both halves of a word, or in the whole. */
RN_INLINE RnBits correction(RnArithmetic arithmetic, const RnBits sums[2]) {
#ifdef RN_DOT
    if (arithmetic == RN_BYTE_DOTS)
        return -(sums[0] + sums[1]) * RN_DOT_OFFSET;
#endif
    (void)arithmetic;
    return (-sums[0] * RN_INT8_OFFSET & 0xffff) | -sums[1] * RN_INT8_OFFSET << 16;
}

static void put_bytes(RnArithmetic arithmetic, const Block block, RnVec factor, uint32_t *strip) {
    /* Adding this rounds to an integer, and leaves that plus 128 in the lowest byte, and the next two bytes zero. */
    const RnVec rounder = rn_vec_splat(0x1p23f + 128);
    const RnBits surplus = (RnBits)rounder * (RN_PACKED_BLOCK / 2);
    RnBits words[RN_BLOCK_LINES], sums[2] = {-surplus, -surplus};
    RN_UNROLL
    for (int line = 0; line < RN_BLOCK_LINES; line++) {
        words[line] = (RnBits)rounder ^ 0x80808000u;
        RN_UNROLL
        for (int i = 0; i < 4; i++) {
            const RnBits rounded = (RnBits)(block[4 * line + i] * factor + rounder);
            words[line] ^= rounded << 8 * i;
            sums[i / 2] += rounded;
        }
    }
    put(strip, 0, correction(arithmetic, sums));
    RN_UNROLL
    for (int line = 0; line < RN_BLOCK_LINES; line++)
        put(strip, 1 + line, words[line]);
    put(strip, 1 + RN_BLOCK_LINES, (RnBits)(1 / factor));
}

/* Several blocks go through each step together, so that none waits for its divisions. */
static void prepare_bytes(RnArithmetic arithmetic, const RnPackedWeights *weights, const float *const *rows,
                          uint32_t *strip) {
    enum { TOGETHER = 4 };
    Block blocks[TOGETHER];
    RnVec factors[TOGETHER];
    const int64_t total = rn_packed_depth(weights) / RN_PACKED_BLOCK;
    for (int64_t first = 0; first < total; first += TOGETHER) {
        const int64_t count = RN_MIN(TOGETHER, total - first);
        for (int64_t i = 0; i < count; i++) {
            load_block(weights, rows, (first + i) * RN_PACKED_BLOCK, blocks[i]);
            factors[i] = factor_for_peak(blocks[i]);
        }
        for (int64_t i = 0; i < count; i++)
            factors[i] = factor_for_norm(blocks[i], factors[i], weights->input_norm);
        for (int64_t i = 0; i < count; i++, strip += rn_strip_words(arithmetic, RN_BLOCK_LINES))
            put_bytes(arithmetic, blocks[i], factors[i], strip);
    }
}

void RN_PER_ISA(prepare_strip)(RnArithmetic arithmetic, const RnPackedWeights *weights,
                               const float *const rows[RN_STRIP_ROWS], uint32_t *strip) {
    if (weights->dtype == RN_I8) {
        prepare_bytes(arithmetic, weights, rows, strip);
        return;
    }
    const int64_t block_words = rn_strip_words(arithmetic, RN_PACKED_BLOCK / rn_packed_per_word(weights));
    const int64_t depth = rn_matrix_depth(&weights->form);
    for (int64_t first = 0; first < depth; first += RN_PACKED_BLOCK, strip += block_words) {
        Block block;
        load_block(weights, rows, first, block);
#ifdef RN_BFLOAT16
        if (arithmetic == RN_ROUNDED_PAIRS) {
            put_pairs(block, strip);
            continue;
        }
#endif
        put_floats(block, strip);
    }
}

static void take_single_row(const RnPackedWeights *weights, const float *row, int64_t first, int64_t count, float *to) {
    const int64_t inside = RN_MIN(count, rn_matrix_depth(&weights->form) - first);
    memcpy(to, row + first, (size_t)inside * sizeof *to);
    memset(to + inside, 0, (size_t)(count - inside) * sizeof *to);
    for (int64_t i = 0; weights->input_factors && i < inside; i++)
        to[i] *= weights->input_factors[first + i];
}

/* Successive blocks stand in for the rows of a strip. */
static void prepare_blocks(RnArithmetic arithmetic, RnDtype dtype, const float *values, int64_t blocks,
                           float input_norm, uint32_t *strip) {
    const RnPackedWeights one_block = {{1, 1, RN_PACKED_BLOCK, 1, false}, dtype, .input_norm = input_norm};
    const int64_t words = rn_strip_words(arithmetic, rn_packed_lines(&one_block)) / RN_STRIP_ROWS;
    const float *rows[RN_STRIP_ROWS];
    for (int r = 0; r < RN_STRIP_ROWS; r++)
        rows[r] = values + RN_MIN(r, blocks - 1) * RN_PACKED_BLOCK;
    uint32_t side_by_side[RN_PACKED_BLOCK * RN_STRIP_ROWS + RN_LANES];
    RN_PER_ISA(prepare_strip)(arithmetic, &one_block, rows, side_by_side);
    for (int64_t block = 0; block < blocks; block++)
        for (int64_t word = 0; word < words; word++)
            strip[(block * words + word) * RN_STRIP_ROWS] = side_by_side[word * RN_STRIP_ROWS + block];
}

void RN_PER_ISA(prepare_single_row)(RnArithmetic arithmetic, const RnPackedWeights *weights, const float *row,
                                    uint32_t *strip) {
    enum { AT_ONCE = RN_STRIP_ROWS * RN_PACKED_BLOCK };
    const int64_t depth = rn_packed_depth(weights);
    for (int64_t first = 0; first < depth; first += RN_CACHE_LINE)
        __builtin_prefetch(row + first); /* another core may hold it */
    for (int64_t first = 0; first < depth; first += AT_ONCE) {
        const int64_t count = RN_MIN(AT_ONCE, depth - first);
        uint32_t *to = strip + rn_strip_words(arithmetic, first / rn_packed_per_word(weights));
        float values[AT_ONCE];
        take_single_row(weights, row, first, count, values);
        if (arithmetic == RN_FLOATS || arithmetic == RN_WIDENED_PAIRS)
            for (int64_t i = 0; i < count; i++)
                memcpy(to + i * RN_STRIP_ROWS, values + i, sizeof *to);
        else
            prepare_blocks(arithmetic, weights->dtype, values, count / RN_PACKED_BLOCK, weights->input_norm, to);
    }
}
