/* What a team does with one row of scores. */
#pragma once

#include "kernel/cuda/launch.cuh"

RN_DEVICE float rn_row_largest(const float *x, int64_t count) {
    float largest = -INFINITY;
    RN_FOR_TEAM (i, count)
        largest = fmaxf(largest, x[i]);
    return rn_team_fold(largest, RnLargest());
}

RN_DEVICE float rn_row_sum_exp(const float *x, int64_t count, float largest) {
    float sum = 0;
    RN_FOR_TEAM (i, count)
        sum += expf(x[i] - largest);
    return rn_team_fold(sum, RnSum());
}

/* A number that grows with the value, with NaN least, and among equal values falls with the index. It is never 0. */
RN_DEVICE uint64_t rn_rank_of(float x, int64_t index) {
    const uint32_t bits = x == 0 ? 0 : __float_as_uint(x);
    const uint32_t order = x != x ? 0 : bits >> 31 ? ~bits : bits | 0x80000000u;
    return (uint64_t)order << 32 | ~(uint32_t)index;
}

RN_DEVICE int32_t rn_index_of_rank(uint64_t rank) {
    return (int32_t) ~(uint32_t)rank;
}

/* The highest rank below `limit` in this thread's share of the row, or 0. */
RN_DEVICE uint64_t rn_best_rank(const float *x, int64_t count, uint64_t limit) {
    uint64_t best = 0;
    RN_FOR_TEAM (i, count) {
        const uint64_t rank = rn_rank_of(x[i], i);
        best = rank < limit && rank > best ? rank : best;
    }
    return best;
}
