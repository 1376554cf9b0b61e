/* The part of vec.h that is common to instruction sets with four lanes and no masked loads. */
#pragma once

#include "kernel/cpu/vec/lane_masks.h"

RN_INLINE RnVec rn_vec_load_few(const float *from, int count) {
    return (RnVec){count > 0 ? from[0] : 0, count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
}

RN_INLINE void rn_vec_store_few(float *to, RnVec value, int count) {
    if (count > 0)
        to[0] = value[0];
    if (count > 1)
        to[1] = value[1];
    if (count > 2)
        to[2] = value[2];
}

RN_INLINE RnVec rn_vec_select(RnMask mask, RnVec a, RnVec b) {
    return (RnVec)(((RnMask)a & mask) | ((RnMask)b & ~mask));
}

RN_INLINE unsigned rn_mask_bits(RnMask mask) {
    return (unsigned)((mask[0] & 1) | (mask[1] & 2) | (mask[2] & 4) | (mask[3] & 8));
}

RN_INLINE RnVec rn_vec_swap_pairs(RnVec a) {
    return (RnVec){a[1], a[0], a[3], a[2]};
}

RN_INLINE float rn_vec_sum(RnVec a) {
    return (a[0] + a[2]) + (a[1] + a[3]);
}

RN_INLINE float rn_vec_largest(RnVec a) {
    const float even = RN_MAX(a[0], a[2]), odd = RN_MAX(a[1], a[3]);
    return RN_MAX(even, odd);
}

RN_INLINE void rn_vec_transpose(RnVec rows[RN_LANES]) {
    RN_UNROLL
    for (int round = 0; round < 2; round++) {
        const RnVec a = rows[0], b = rows[1], c = rows[2], d = rows[3];
        rows[0] = (RnVec){a[0], c[0], a[1], c[1]};
        rows[1] = (RnVec){a[2], c[2], a[3], c[3]};
        rows[2] = (RnVec){b[0], d[0], b[1], d[1]};
        rows[3] = (RnVec){b[2], d[2], b[3], d[3]};
    }
}
