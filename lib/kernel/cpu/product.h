/* The parts of a matrix product, for the files in simd/. All of them run on the calling thread.
 *
 * A product is computed in tiles whose sums stay in registers. Its left operand is read in place, one element at a
 * time, and its right operand in vectors, best from panels: strips of one tile's width whose rows follow each other.
 * Every element is summed in the order of k, so it does not depend on the tile or the block that it lies in. */
#pragma once

#include "base/cpus.h"
#include "kernel/cpu/simd.h"
#include "kernel/cpu/vec_bfloat16.h"

enum {
    RN_TILE_ROWS = 6,
    RN_SKINNY_ROWS = 4,
    RN_TILE_VECTORS = RN_REGISTERS / 8,
    RN_PANEL = RN_TILE_VECTORS * RN_LANES, /* columns */
    RN_LINE = 16,                          /* floats in a cache line */
};

/* The last step of a product: its epilogue, and where the result goes. */
typedef struct {
    const RnEpilogue *epilogue;
    RnTarget y; /* the whole result */
    int64_t stride, columns;
    int64_t row, column; /* where in it the block starts */
} RnLastStep;

/* Memory that is needed next, to be fetched bit by bit while a block is computed. Zeroed: none. */
typedef struct {
    const float *data;
    int64_t rows, columns, stride;
} RnUpcoming;

/* After each `length` steps along k, which divides it, the operands skip some floats. Zeroed: they never do. */
typedef struct {
    int64_t length, a_skip, b_skip;
} RnStretches;

/* y[m, n] (+)= a[m, k] b[k, n], for a `b` that fits the level 2 cache. */
typedef struct {
    int64_t m, n, k;
    /* a(r, p) is a[r * a_stride + p * a_step], so it may be transposed. */
    const float *a;
    int64_t a_stride, a_step;
    bool a_is_tiled; /* by pack_tiles(), and then it needs no strides */
    /* b(p, c) is b[c / RN_PANEL * b_panel_stride + p * b_step + c % RN_PANEL], and must be readable up to a multiple
     * of RN_LANES columns. Packed, b_step is RN_PANEL and b_panel_stride is k * RN_PANEL. For a matrix in place,
     * b_step is its row stride and b_panel_stride is RN_PANEL. */
    const float *b;
    int64_t b_step, b_panel_stride;
    RnTarget y;
    int64_t y_stride;

    RnStretches stretches;
    const RnLastStep *finish; /* optional: takes the sum, and y is only read, if y.add is set */
    RnUpcoming upcoming[2];
    bool streams;         /* the result, and what the epilogue reads, are unlikely to be in the cache */
    bool bfloat16;        /* each element of a and b is a pair of them, and k counts pairs */
    RnDtype finish_dtype; /* of the last step's result and of its epilogue's matrices */
} RnBlockProduct;
void RN_PER_ISA(multiply_block)(const RnBlockProduct *block);

/* The same for at most RN_SKINNY_ROWS rows of floats, where a_step is 1 and b(p, c) is b[c * b_step + p]. */
void RN_PER_ISA(multiply_skinny_block)(const RnBlockProduct *block);

/* Applies the epilogue to sums[rows, columns], which may be the block of y itself. */
void RN_PER_ISA(finish_block)(const RnLastStep *finish, const float *sums, int64_t stride, int64_t rows,
                              int64_t columns);

/* The same where the result and the epilogue's matrices are bfloat16. */
void RN_PER_ISA(finish_block_in_bfloat16)(const RnLastStep *finish, const float *sums, int64_t stride, int64_t rows,
                                          int64_t columns);

static inline void rn_finish_block_as(RnDtype dtype, const RnLastStep *finish, const float *sums, int64_t stride,
                                      int64_t rows, int64_t columns) {
#ifdef RN_BFLOAT16
    if (dtype == RN_BF16) {
        RN_PER_ISA(finish_block_in_bfloat16)(finish, sums, stride, rows, columns);
        return;
    }
#endif
    (void)dtype;
    RN_PER_ISA(finish_block)(finish, sums, stride, rows, columns);
}

/* Copies from[k, n] to panels, and fills the last vector of each row with zeros. */
typedef struct {
    RnMatrix from;
    int64_t k, n;
    float *to;     /* room for k * rn_round_up(n, width) floats; best aligned to a cache line */
    int64_t width; /* of a panel: a multiple of RN_LANES, and RN_PANEL for a right operand */

    float *column_sums; /* optional, unless `from` is transposed: [n], added to */
    bool bfloat16;      /* rounds, and joins rows 2p and 2p + 1 into one row of pairs */
} RnPacking;
void RN_PER_ISA(pack_panels)(const RnPacking *packing);

/* Copies a transposed left operand from[m, k] so that each tile reads its own run of memory. Read in place, it would
 * use only a part of each cache line, and take a tenth longer. `to` has room for m * k floats. */
void RN_PER_ISA(pack_tiles)(RnMatrix from, int64_t m, int64_t k, float *to);

/* A tile of very few rows would wait for its own sums, so the last two share what is left. */
static inline int64_t rn_tile_height(int64_t rows_left) {
    return rows_left <= RN_TILE_ROWS ? rows_left : rows_left < 2 * RN_TILE_ROWS ? (rows_left + 1) / 2 : RN_TILE_ROWS;
}

/* Rounds the rows of from[rows, k] to pairs of bfloat16. to_stride is at least k / 2 rounded up to whole vectors. */
void RN_PER_ISA(pack_pairs)(RnMatrix from, int64_t rows, int64_t k, float *to, int64_t to_stride);

/* pack_panels() and pack_pairs() for a matrix of bfloat16 that is not transposed. */
void RN_PER_ISA(pair_up_rows)(const RnPacking *packing);
void RN_PER_ISA(align_pairs)(RnMatrix from, int64_t rows, int64_t k, float *to, int64_t to_stride);

/* The part of a matrix from an element on. */
static inline RnMatrix rn_matrix_at(RnMatrix matrix, RnDtype dtype, int64_t row, int64_t column) {
    const int64_t at = matrix.transposed ? column * matrix.stride + row : row * matrix.stride + column;
    matrix.data = rn_elements_from(matrix.data, dtype, at);
    return matrix;
}

/* Lines of a matrix of either dtype, counted in floats. With an odd stride they drift, which does a prefetch no harm.
 */
static inline RnUpcoming rn_upcoming(const float *data, RnDtype dtype, int64_t lines, int64_t length, int64_t stride) {
    const int halves = dtype == RN_BF16;
    return (RnUpcoming){data, lines, (length + halves) >> halves, stride >> halves};
}

/* While RN_LANES rows of k floats are read side by side, `step` columns from `column` on, this fetches as much of the
 * rows after them. It goes in the order of memory, which is much the faster one. */
RN_INLINE void rn_prefetch_next_rows(const float *rows, int64_t stride, int64_t k, int64_t column, int64_t step) {
    const float *next = rows + (RN_LANES + column * RN_LANES / k) * stride + column * RN_LANES % k;
    RN_UNROLL
    for (int64_t i = 0; i < step * RN_LANES; i += RN_LINE)
        __builtin_prefetch(next + i, 0, 2);
}

static inline void rn_add_up_rows(RnTarget sums, const float *rows, int64_t stride, int64_t count, int64_t columns) {
    enum { SIDE_BY_SIDE = 4 }; /* since each sum waits for itself */
    int64_t c = 0;
    for (; c + SIDE_BY_SIDE * RN_LANES <= columns; c += SIDE_BY_SIDE * RN_LANES) {
        RnVec some[SIDE_BY_SIDE] = {0};
        for (int64_t r = 0; r < count; r++) {
            RN_UNROLL
            for (int v = 0; v < SIDE_BY_SIDE; v++)
                some[v] += rn_vec_load(rows + r * stride + c + v * RN_LANES);
        }
        RN_UNROLL
        for (int v = 0; v < SIDE_BY_SIDE; v++)
            rn_vec_put(sums, c + v * RN_LANES, some[v], RN_LANES);
    }
    for (; c < columns; c += RN_LANES) {
        RnVec sum = rn_vec_zero();
        for (int64_t r = 0; r < count; r++)
            sum += rn_vec_load_part(rows + r * stride + c, columns - c);
        rn_vec_put(sums, c, sum, columns - c);
    }
}
