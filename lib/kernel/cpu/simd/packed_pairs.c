/* The inputs of a convolution whose rows go in pairs, as kernel/overlap.h has them. */
#include "kernel/cpu/packed_product.h"

typedef const float *Rows[RN_STRIP_ROWS];

/* Prepares `count` inputs from `start` on, for the lines from `line` on. Returns where the strip goes on. */
static uint32_t *put_run(const RnPackedWeights *weights, int64_t line, Rows rows, int64_t start, int64_t count,
                         uint32_t *strip) {
    const RnPackedWeights run = {{1, 1, count, 0, false},
                                 RN_F32,
                                 .input_factors =
                                     weights && weights->input_factors ? weights->input_factors + line : NULL};
    Rows from;
    for (int r = 0; r < RN_STRIP_ROWS; r++)
        from[r] = rows[r] + start;
    RN_PER_ISA(prepare_strip)(RN_FLOATS, &run, from, strip);
    return strip + rn_strip_words(RN_FLOATS, count);
}

static void subtract(Rows rows, int64_t start, int64_t other_start, int64_t count, float *room, Rows differences) {
    for (int r = 0; r < RN_STRIP_ROWS; r++, room += count) {
        for (int64_t i = 0; i < count; i += RN_LANES)
            rn_vec_store(room + i, rn_vec_load(rows[r] + start + i) - rn_vec_load(rows[r] + other_start + i));
        differences[r] = room;
    }
}

void RN_PER_ISA(prepare_pairs)(const RnPackedProduct *call, const RnOverlap *overlap, const RnRowPair *pairs,
                               int64_t count, int64_t group, uint32_t *const strips[RN_PAIR_PASSES], float *room) {
    const RnPackedWeights *weights = call->weights;
    const int64_t head = overlap->head, tail = overlap->tail_start, middle = tail - head, depth = tail + head;
    Rows firsts, seconds, differences;
    for (int r = 0; r < RN_STRIP_ROWS; r++, room += 2 * depth) {
        firsts[r] = r == 0 || r < count ? rn_packed_inputs(call, pairs[r].first, group, room) : firsts[0];
        seconds[r] = r < count && pairs[r].has_second
                         ? rn_packed_inputs(call, pairs[r].first + overlap->distance, group, room + depth)
                         : firsts[r];
    }
    put_run(NULL, 0, firsts, tail, head, strips[RN_SHARED_PASS]); /* its factors go into the joined weights */

    subtract(firsts, 0, tail, head, room, differences);
    uint32_t *strip = put_run(weights, 0, differences, 0, head, strips[RN_FIRST_PASS]);
    put_run(weights, head, firsts, head, middle, strip);

    strip = put_run(weights, head, seconds, head, middle, strips[RN_SECOND_PASS]);
    subtract(seconds, tail, 0, head, room, differences);
    put_run(weights, tail, differences, 0, head, strip);
}
