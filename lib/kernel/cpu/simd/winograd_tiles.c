/* Cuts sequences into the tiles of Winograd's convolution, and takes their inputs to the points. */
#include "kernel/cpu/winograd.h"

/* With less, going to the points and back costs more than it saves. So it does for a wide filter and fewer rows than
 * channels, since a filter is larger at the points. */
enum { FEWEST_CHANNELS = 32, FEWEST_ROWS = 96, SHORTEST_MEAN_LENGTH = 8 };

bool RN_PER_ISA(suits_winograd)(const RnConvShape *s) {
    const RnLayout *out = s->call->window.out;
    const int64_t channels = RN_MIN(s->ins, s->outs);
    return rn_conv_is_along_time(s) && s->axis[0].stride == 1 && s->axis[0].dilation == 1 && s->call->groups == 1 &&
           s->taps >= RN_FEWEST_COEFFICIENTS && s->taps <= RN_MOST_COEFFICIENTS && channels >= FEWEST_CHANNELS &&
           out->rows >= channels && out->rows >= RN_MAX(FEWEST_ROWS, (int64_t)SHORTEST_MEAN_LENGTH * out->count);
}

int64_t RN_PER_ISA(find_tiles)(const RnConvShape *shape, int64_t *row, int64_t end, RnTile *tiles, int64_t most) {
    const RnWindow *window = &shape->call->window;
    const int32_t *in = window->in->offsets, *out = window->out->offsets;
    const int64_t frames = rn_tile_frames(shape);
    int64_t sequence = rn_sequence_of_row(window->out, *row), count = 0;
    int64_t next = RN_MIN(out[sequence + 1], out[sequence] + rn_round_up(*row - out[sequence], frames));
    for (; next < end && count < most; next += tiles[count++].rows) {
        while (out[sequence + 1] <= next)
            sequence++;
        const int64_t rows = RN_MIN(frames, out[sequence + 1] - next);
        const int64_t origin = in[sequence] + next - out[sequence] - shape->axis[0].pad;
        const int64_t high = RN_MIN(in[sequence + 1] - origin, rows + shape->taps - 1);
        tiles[count] = (RnTile){next, rows, origin, in[sequence] - origin, high};
    }
    *row = next;
    return count;
}

/* The rows d are summed with the coefficients of Lagrange's polynomial for x, and of that for -x. The other two pairs
 * of points are those of u and v. */
RN_INLINE void store_pair(const RnVec *d, float x, float u, float v, float *to, int64_t point_stride) {
    const RnVec middle = rn_vec_splat(-u * u - v * v), lowest = rn_vec_splat(u * u * v * v);
    const RnVec even = rn_vec_fma(d[2], lowest, rn_vec_fma(d[4], middle, d[6]));
    const RnVec odd = rn_vec_fma(d[1], lowest, rn_vec_fma(d[3], middle, d[5]));
    const float scale = 1 / (2 * x * x * (x * x - u * u) * (x * x - v * v));
    rn_vec_store(to, rn_vec_fma(odd, rn_vec_splat(x), even) * scale);
    rn_vec_store(to + point_stride, rn_vec_fma(odd, rn_vec_splat(-x), even) * scale);
}

RN_INLINE void store_points(const RnVec *d, float *to, int64_t point_stride) {
    const RnVec squares = rn_vec_splat(1 + 4 + 0.25f);
    rn_vec_store(to, rn_vec_fma(d[4] - d[2], squares, d[0] - d[6]));
    store_pair(d, 1, 2, 0.5f, to + point_stride, point_stride);
    store_pair(d, 2, 1, 0.5f, to + 3 * point_stride, point_stride);
    store_pair(d, 0.5f, 1, 2, to + 5 * point_stride, point_stride);
    rn_vec_store(to + 7 * point_stride, rn_vec_fma(d[3] - d[5], squares, d[7] - d[1]));
}

RN_INLINE void tile_at_points(const float *x, int64_t ins, RnTile tile, float *to, int64_t point_stride) {
    for (int64_t column = 0; column < ins; column += RN_LANES) {
        RnVec d[RN_POINTS];
        RN_UNROLL
        for (int i = 0; i < RN_POINTS; i++) {
            const bool inside = i >= tile.low && i < tile.high;
            d[i] = inside ? rn_vec_load_part(x + (tile.origin + i) * ins + column, ins - column) : rn_vec_zero();
        }
        store_points(d, to + column, point_stride);
    }
}

void RN_PER_ISA(inputs_at_points)(const RnConvShape *shape, const RnTile *tiles, int64_t count, RnPoints to) {
    const float *x = shape->call->x;
    for (int64_t i = 0; i < count; i++) {
        float *row = to.data + i * to.stride;
        if (tiles[i].low <= 0 && tiles[i].high == RN_POINTS)
            tile_at_points(x, shape->ins, (RnTile){.origin = tiles[i].origin, .high = RN_POINTS}, row, to.point_stride);
        else
            tile_at_points(x, shape->ins, tiles[i], row, to.point_stride);
    }
}
