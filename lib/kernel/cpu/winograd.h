/* Winograd's convolution along time, for the files in simd/. It takes 8 products for a tile of 9 - taps frames, where
 * patches take `taps` for each frame.
 *
 * The taps of a filter, and the outputs of a tile, are taken as the coefficients of polynomials. These are multiplied
 * by their values at eight points: 0, 1, -1, 2, -2, 1/2, -1/2 and infinity, where the value is the last coefficient.
 * Sums over channels and over tiles are done at each point, as matrix products. */
#pragma once

#include "kernel/cpu/conv_job.h"

enum { RN_POINTS = 8, RN_FEWEST_COEFFICIENTS = 3, RN_MOST_COEFFICIENTS = RN_POINTS + 1 - RN_FEWEST_COEFFICIENTS };

/* Tiles are counted from the start of their sequence, so no sum depends on how the work is split. */
typedef struct {
    int64_t row, rows; /* of the output */
    int64_t origin;    /* the first of the RN_POINTS rows of the input */
    int64_t low, high; /* counted from there; rows outside these are padding */
} RnTile;

/* The tiles that start in the output's rows from *row up to `end`, at most `most`. Moves *row to where the next does.
 */
int64_t RN_PER_ISA(find_tiles)(const RnConvShape *shape, int64_t *row, int64_t end, RnTile *tiles, int64_t most);

/* For each point, a matrix with a row for each tile. */
typedef struct {
    float *data;
    int64_t stride, point_stride;
} RnPoints;

/* From the tiles' rows of x. The last vector of each row is filled with zeros. */
void RN_PER_ISA(inputs_at_points)(const RnConvShape *shape, const RnTile *tiles, int64_t count, RnPoints to);

/* Has no data yet. The strides keep rows and points out of each other's sets of the cache. */
static inline RnPoints rn_points_of(int64_t rows, int64_t columns) {
    const int64_t stride = rn_spread_stride(rn_round_up(columns, RN_LINE));
    return (RnPoints){NULL, stride, (rows * stride) | RN_LINE};
}

/* Returns the floats after them. */
static inline float *rn_place_points(RnPoints *points, float *memory) {
    points->data = memory;
    return memory + RN_POINTS * points->point_stride;
}

/* The values of a vector of polynomials, whose `count` coefficients are `stride` apart. Those from `given` on are 0,
 * and so are the lanes from `lanes` on. */
typedef struct {
    const float *data;
    int64_t stride, count, given, lanes;
} RnCoefficients;

RN_INLINE void rn_evaluate_at_points(RnCoefficients from, float *to, int64_t point_stride) {
    RnVec c[RN_MOST_COEFFICIENTS], last = rn_vec_zero();
    RN_UNROLL
    for (int i = 0; i < RN_MOST_COEFFICIENTS; i++) {
        c[i] = i < from.given ? rn_vec_load_part(from.data + i * from.stride, from.lanes) : rn_vec_zero();
        last = i + 1 == from.count ? c[i] : last;
    }
    rn_vec_store(to, c[0]);
    RN_UNROLL
    for (int pair = 0; pair < 3; pair++) {
        const RnVec x = rn_vec_splat((const float[]){1, 2, 0.5f}[pair]), square = x * x;
        const RnVec even = rn_vec_fma(rn_vec_fma(c[4], square, c[2]), square, c[0]);
        const RnVec odd = rn_vec_fma(rn_vec_fma(c[5], square, c[3]), square, c[1]);
        rn_vec_store(to + (2 * pair + 1) * point_stride, rn_vec_fma(odd, x, even));
        rn_vec_store(to + (2 * pair + 2) * point_stride, rn_vec_fma(odd, -x, even));
    }
    rn_vec_store(to + (RN_POINTS - 1) * point_stride, last);
}

/* The transpose of that: `count` whole vectors, `stride` apart, from a vector at each point. It may work in place. */
RN_INLINE void rn_combine_points(const float *from, int64_t point_stride, float *to, int64_t stride, int64_t count) {
    const RnVec at_zero = rn_vec_load(from), at_infinity = rn_vec_load(from + (RN_POINTS - 1) * point_stride);
    RnVec by_parity[2][3];
    RN_UNROLL
    for (int pair = 0; pair < 3; pair++) {
        const RnVec above = rn_vec_load(from + (2 * pair + 1) * point_stride);
        const RnVec below = rn_vec_load(from + (2 * pair + 2) * point_stride);
        by_parity[0][pair] = above + below;
        by_parity[1][pair] = above - below;
    }
    RN_UNROLL
    for (int i = 0; i < RN_MOST_COEFFICIENTS; i++) {
        const RnVec *part = by_parity[i % 2];
        const float power = (float)(1 << i);
        RnVec sum = rn_vec_fma(part[1], rn_vec_splat(power), rn_vec_fma(part[2], rn_vec_splat(1 / power), part[0]));
        sum = i == 0 ? sum + at_zero : sum;
        if (i < count)
            rn_vec_store(to + i * stride, i + 1 == count ? sum + at_infinity : sum);
    }
}

static inline int64_t rn_tile_frames(const RnConvShape *shape) {
    return RN_POINTS + 1 - shape->taps;
}
