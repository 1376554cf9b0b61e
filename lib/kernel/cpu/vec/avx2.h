/* The AVX2 part of vec.h. */
#pragma once

#include <immintrin.h>

#include "kernel/cpu/vec/lane_masks.h"

#define RN_REGISTERS 16

RN_INLINE RnVec rn_vec_load_few(const float *from, int count) {
    return _mm256_maskload_ps(from, (__m256i)((RnSigned)rn_bits_iota() < count));
}

RN_INLINE void rn_vec_store_few(float *to, RnVec value, int count) {
    _mm256_maskstore_ps(to, (__m256i)((RnSigned)rn_bits_iota() < count), value);
}

RN_INLINE RnVec rn_vec_fma(RnVec a, RnVec b, RnVec c) {
    return _mm256_fmadd_ps(a, b, c);
}

RN_INLINE RnVec rn_vec_min(RnVec a, RnVec b) {
    return _mm256_min_ps(a, b);
}

RN_INLINE RnVec rn_vec_max(RnVec a, RnVec b) {
    return _mm256_max_ps(a, b);
}

RN_INLINE RnVec rn_vec_sqrt(RnVec a) {
    return _mm256_sqrt_ps(a);
}

RN_INLINE RnVec rn_vec_swap_pairs(RnVec a) {
    return _mm256_permute_ps(a, 0xb1);
}

RN_INLINE RnVec rn_vec_select(RnMask mask, RnVec a, RnVec b) {
    return _mm256_blendv_ps(b, a, (RnVec)mask);
}

RN_INLINE unsigned rn_mask_bits(RnMask mask) {
    return (unsigned)_mm256_movemask_ps((RnVec)mask);
}

RN_INLINE float rn_vec_sum(RnVec a) {
    __m128 four = _mm_add_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps(a, 1));
    four = _mm_add_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_add_ss(four, _mm_movehdup_ps(four)));
}

RN_INLINE float rn_vec_largest(RnVec a) {
    __m128 four = _mm_max_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps(a, 1));
    four = _mm_max_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_max_ss(four, _mm_movehdup_ps(four)));
}

RN_INLINE void rn_vec_transpose(RnVec rows[RN_LANES]) {
    RnVec pairs[8], quads[8];
    RN_UNROLL
    for (int i = 0; i < 8; i += 2) {
        pairs[i] = _mm256_unpacklo_ps(rows[i], rows[i + 1]);
        pairs[i + 1] = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
    }
    RN_UNROLL
    for (int i = 0; i < 4; i++) {
        const int first = i / 2 * 4 + i % 2;
        quads[2 * i] = _mm256_shuffle_ps(pairs[first], pairs[first + 2], 0x44);
        quads[2 * i + 1] = _mm256_shuffle_ps(pairs[first], pairs[first + 2], 0xee);
    }
    RN_UNROLL
    for (int i = 0; i < 4; i++) {
        rows[i] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x20);
        rows[i + 4] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x31);
    }
}
