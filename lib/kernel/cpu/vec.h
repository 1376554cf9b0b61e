/* A vector of RN_LANES floats. Only this header and its parts in vec/ know instruction sets.
 *
 * RnVec and RnBits (uint32_t lanes) take C's operators, also with a scalar on one side, and v[i] is a lane. A cast
 * between them keeps the bits. a * b + c rounds twice; rn_vec_fma() is faster. An RnMask takes &, | and ~.
 * No load or store needs alignment. Besides what is defined below, each part gives:
 *
 *     RN_LANES, RN_REGISTERS             4, 8 or 16 lanes; 16 or 32 registers
 *     rn_vec_fma(a, b, c)                a * b + c
 *     rn_vec_min(a, b), rn_vec_max(a, b) a NaN in b is passed on; one in a may be lost
 *     rn_vec_sqrt(a)
 *     rn_vec_less(a, b), rn_vec_less_equal(a, b), rn_vec_equal(a, b)    masks; false for NaN
 *     rn_bits_less(a, b)                 a mask; unsigned
 *     rn_vec_select(mask, a, b)          mask ? a : b
 *     rn_mask_bits(mask)                 an unsigned with bit i set if lane i is
 *     rn_vec_swap_pairs(a)               lanes 1, 0, 3, 2, ...
 *     rn_vec_sum(a), rn_vec_largest(a)   across the lanes; the second may lose a NaN
 *     rn_vec_transpose(rows)             of RN_LANES vectors, in place */
#pragma once

#include <math.h>
#include <string.h>

#include "kernel/random.h"

#define RN_INLINE static inline __attribute__((always_inline))
/* Before a loop with a small constant count, so that an array of vectors that it indexes stays in registers. */
#define RN_UNROLL _Pragma("GCC unroll 32")

#if defined(RN_ISA_avx512)
#define RN_LANES 16
#elif defined(RN_ISA_avx2)
#define RN_LANES 8
#else
#define RN_LANES 4
#endif

typedef float RnVec __attribute__((vector_size(4 * RN_LANES)));
typedef uint32_t RnBits __attribute__((vector_size(4 * RN_LANES)));
typedef int32_t RnSigned __attribute__((vector_size(4 * RN_LANES)));
typedef float RnUnalignedVec __attribute__((vector_size(4 * RN_LANES), aligned(4), may_alias));

RN_INLINE RnVec rn_vec_zero(void) {
    return (RnVec){0};
}

RN_INLINE RnVec rn_vec_splat(float value) {
    return value - rn_vec_zero();
}

RN_INLINE RnBits rn_bits_splat(uint32_t value) {
    return value + (RnBits){0};
}

RN_INLINE RnVec rn_vec_load(const float *from) {
    return *(const RnUnalignedVec *)from;
}

RN_INLINE void rn_vec_store(float *to, RnVec value) {
    *(RnUnalignedVec *)to = value;
}

/* 0, 1, 2, ... */
RN_INLINE RnBits rn_bits_iota(void) {
    static const uint32_t lanes[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    RnBits bits;
    memcpy(&bits, lanes, sizeof bits);
    return bits;
}

#if defined(RN_ISA_avx512)
#include "kernel/cpu/vec/avx512.h"
#elif defined(RN_ISA_avx2)
#include "kernel/cpu/vec/avx2.h"
#elif defined(RN_ISA_neon)
#include "kernel/cpu/vec/neon.h"
#else
#include "kernel/cpu/vec/baseline.h"
#endif

/* With AVX-512, where the float may be a pair of bfloat16, this keeps any bits. */
RN_INLINE RnVec rn_vec_load_splat(const float *from) {
#ifdef RN_ISA_avx512
    return _mm512_set1_ps(*from);
#else
    return rn_vec_splat(*from);
#endif
}

/* In these, `count` is 0 or more and may exceed RN_LANES, so a loop can pass what it has left. Memory past `count` is
 * not touched, and lanes past it load as 0 or as `fill`. */
RN_INLINE RnMask rn_mask_first(int64_t count) {
    return rn_bits_less(rn_bits_iota(), rn_bits_splat((uint32_t)RN_MIN(count, RN_LANES)));
}

RN_INLINE RnVec rn_vec_load_part(const float *from, int64_t count) {
    return count >= RN_LANES ? rn_vec_load(from) : rn_vec_load_few(from, (int)count);
}

RN_INLINE RnVec rn_vec_load_or(const float *from, int64_t count, float fill) {
    if (count >= RN_LANES)
        return rn_vec_load(from);
    return rn_vec_select(rn_mask_first(count), rn_vec_load_few(from, (int)count), rn_vec_splat(fill));
}

RN_INLINE void rn_vec_store_part(float *to, RnVec value, int64_t count) {
    if (count >= RN_LANES)
        rn_vec_store(to, value);
    else
        rn_vec_store_few(to, value, (int)count);
}

RN_INLINE bool rn_mask_any(RnMask mask) {
    return rn_mask_bits(mask) != 0;
}

RN_INLINE RnMask rn_vec_is_nan(RnVec a) {
    return (RnMask)~rn_vec_equal(a, a);
}

RN_INLINE RnVec rn_vec_abs(RnVec a) {
    return (RnVec)((RnBits)a & 0x7fffffffu);
}

/* Converts the lanes' values, read as signed. */
RN_INLINE RnVec rn_vec_from_bits(RnBits a) {
    return __builtin_convertvector((RnSigned)a, RnVec);
}

/* rn_random_bits() of index + offsets. Offsets that are constants need no multiplication of vectors. */
RN_INLINE RnBits rn_bits_random(uint64_t key, uint32_t index, RnBits offsets) {
    RnBits x = offsets * 0x9e3779b9u + (index * 0x9e3779b9u + (uint32_t)key);
    x = (x ^ (x >> 16)) * 0x21f0aaadu;
    x = ((x ^ (x >> 15)) + (uint32_t)(key >> 32)) * 0x735a2d97u;
    return x ^ (x >> 15);
}

/* What a dropout draws an element's random bits from. */
RN_INLINE uint32_t rn_dropout_index(const RnDropout *dropout, int64_t row, int64_t column, int64_t columns) {
    return (uint32_t)(dropout->shared ? column : row * columns + column);
}

/* 0 or `kept` for RN_LANES elements from index + offset on. The threshold must not be 0. */
RN_INLINE RnVec rn_vec_keep_from(const RnDropout *dropout, uint32_t index, uint32_t offset, float kept) {
    const RnBits bits = rn_bits_random(dropout->key, index, rn_bits_iota() + offset);
    return rn_vec_select(rn_bits_less(bits, rn_bits_splat(dropout->threshold)), rn_vec_zero(), rn_vec_splat(kept));
}

/* rn_dropout_factor() of RN_LANES columns from `column` on. */
RN_INLINE RnVec rn_vec_dropout(const RnDropout *dropout, int64_t row, int64_t column, int64_t columns) {
    if (dropout->threshold == 0)
        return rn_vec_splat(1);
    return rn_vec_keep_from(dropout, rn_dropout_index(dropout, row, column, columns), 0, dropout->scale);
}
