/* Elementary functions of vectors, good to a few units in the last place. All of them pass NaN on.
 *
 * Each is a long chain of operations that wait for one another, and a core overlaps few such chains by itself. So the
 * rn_vecs_ ones take `n` vectors through each step together, which is faster and gives the same bits.
 * `n` is a constant up to RN_BUNDLE, and the result may replace the argument. */
#pragma once

#include "kernel/cpu/vec.h"

enum { RN_BUNDLE = 4 };
#define RN_FOR_VECTORS(v, n) RN_UNROLL for (int v = 0; v < (n); v++)

/* Goes through `count` elements with an RN_INLINE step(n, first element, lanes of each vector, ...). */
#define RN_IN_BUNDLES(count, step, ...) RN_IN_BUNDLES_IF(true, count, step, __VA_ARGS__)
#define RN_IN_BUNDLES_IF(condition, count, step, ...)                                                                  \
    do {                                                                                                               \
        const int64_t all = (count);                                                                                   \
        int64_t done = 0;                                                                                              \
        for (; (condition) && done + RN_BUNDLE * RN_LANES <= all; done += RN_BUNDLE * RN_LANES)                        \
            step(RN_BUNDLE, done, RN_LANES, __VA_ARGS__);                                                              \
        for (; done < all; done += RN_LANES)                                                                           \
            step(1, done, all - done, __VA_ARGS__);                                                                    \
    } while (0)

/* coefficients[0] + coefficients[1] x + ... */
RN_INLINE void rn_vecs_polynomial(int n, const RnVec *x, const float *coefficients, int count, RnVec *y) {
    RnVec sum[RN_BUNDLE];
    RN_FOR_VECTORS (v, n)
        sum[v] = rn_vec_splat(coefficients[count - 1]);
    RN_UNROLL
    for (int i = count - 2; i >= 0; i--)
        RN_FOR_VECTORS (v, n)
            sum[v] = rn_vec_fma(sum[v], x[v], rn_vec_splat(coefficients[i]));
    RN_FOR_VECTORS (v, n)
        y[v] = sum[v];
}

RN_INLINE RnVec rn_vec_polynomial(RnVec x, const float *coefficients, int count) {
    rn_vecs_polynomial(1, &x, coefficients, count, &x);
    return x;
}

RN_INLINE RnVec rn_vec_clamp(RnVec x, float low, float high) {
    return rn_vec_min(rn_vec_splat(high), rn_vec_max(rn_vec_splat(low), x));
}

/* exp(x) = 2^k (1 + r q) */
typedef struct {
    RnVec k[RN_BUNDLE], r[RN_BUNDLE], q[RN_BUNDLE];
    RnVec half_power[RN_BUNDLE]; /* 2^(k - 1), where k is from -126, which gives 0, to 129, which gives infinity */
} RnExpParts;

RN_INLINE void rn_vecs_exp_parts(int n, const RnVec *x, RnExpParts *parts) {
    /* A minimax fit of expm1(r) / r for |r| <= ln(2) / 2. */
    static const float fit[] = {1.0f, 0.49999997f, 0.16666543f, 0.0416672f, 0.008366553f, 0.0013882552f};
    /* Adding this rounds to a whole number, and leaves the exponent of 2^(k - 1) in the low bits. */
    const RnVec rounder = rn_vec_splat(0x1.8p23f + 126);
    RnVec *k = parts->k, *r = parts->r, rounded[RN_BUNDLE];
    RN_FOR_VECTORS (v, n)
        rounded[v] = rn_vec_fma(x[v], rn_vec_splat((float)M_LOG2E), rounder);
    RN_FOR_VECTORS (v, n)
        k[v] = rounded[v] - rounder;
    /* ln(2) in two parts, of which the first times k is exact. */
    RN_FOR_VECTORS (v, n)
        r[v] = rn_vec_fma(k[v], rn_vec_splat(-0.69140625f), x[v]);
    RN_FOR_VECTORS (v, n)
        r[v] = rn_vec_fma(k[v], rn_vec_splat((float)(0.69140625 - M_LN2)), r[v]);
    rn_vecs_polynomial(n, r, fit, RN_COUNT(fit), parts->q);
    RN_FOR_VECTORS (v, n)
        parts->half_power[v] = (RnVec)((RnBits)rounded[v] << 23);
}

/* Exactly 1 for 0, and 0 where the result is below 2e-38, which is about the smallest normal float. */
RN_INLINE void rn_vecs_exp(int n, const RnVec *x, RnVec *y) {
    RnExpParts parts;
    RN_FOR_VECTORS (v, n)
        y[v] = rn_vec_clamp(x[v], -87.4f, 89.5f);
    rn_vecs_exp_parts(n, y, &parts);
    RN_FOR_VECTORS (v, n)
        y[v] = rn_vec_fma(parts.r[v] + parts.r[v], parts.q[v], rn_vec_splat(2)) * parts.half_power[v];
}

RN_INLINE RnVec rn_vec_exp(RnVec x) {
    rn_vecs_exp(1, &x, &x);
    return x;
}

/* exp(x) - 1 for x up to 20, and its value there for larger ones. */
RN_INLINE RnVec rn_vec_expm1(RnVec x) {
    const RnVec clamped = rn_vec_clamp(x, -20, 20);
    RnExpParts parts;
    rn_vecs_exp_parts(1, &clamped, &parts);
    const RnVec power = parts.half_power[0] + parts.half_power[0];
    return rn_vec_fma(parts.r[0] * parts.q[0], power, power - 1);
}

/* 2^x for x up to 127, and 0 from -127 down. */
RN_INLINE void rn_vecs_exp2(int n, const RnVec *x, RnVec *y) {
    static const float fit[] = {1.0f, 0.693147f, 0.24022242f, 0.055507336f, 0.009671513f, 0.0013264727f};
    const RnVec rounder = rn_vec_splat(0x1.8p23f + 127);
    RnVec rest[RN_BUNDLE], rounded[RN_BUNDLE];
    RN_FOR_VECTORS (v, n)
        rest[v] = rn_vec_max(rn_vec_splat(-127), x[v]);
    RN_FOR_VECTORS (v, n)
        rounded[v] = rest[v] + rounder;
    RN_FOR_VECTORS (v, n)
        rest[v] -= rounded[v] - rounder;
    rn_vecs_polynomial(n, rest, fit, RN_COUNT(fit), y);
    RN_FOR_VECTORS (v, n)
        y[v] *= (RnVec)((RnBits)rounded[v] << 23);
}

RN_INLINE RnVec rn_vec_log(RnVec x) {
    static const float series[] = {2.0f, 2.0f / 3, 2.0f / 5, 2.0f / 7, 2.0f / 9};
    const uint32_t root_half = 0x3f3504f3;
    const RnMask denormal = rn_vec_less(x, rn_vec_splat(0x1p-126f));
    /* x = 2^n m with m in [sqrt(1/2), sqrt(2)), and log(m) = 2 atanh((m - 1) / (m + 1)). */
    const RnBits shifted = (RnBits)rn_vec_select(denormal, x * 0x1p24f, x) - root_half;
    const RnVec n =
        rn_vec_from_bits((RnBits)((RnSigned)shifted >> 23)) - rn_vec_select(denormal, rn_vec_splat(24), rn_vec_zero());
    const RnVec m = (RnVec)((shifted & 0x7fffff) + root_half), s = (m - 1) / (m + 1);
    RnVec y = rn_vec_fma(n, rn_vec_splat((float)M_LN2), s * rn_vec_polynomial(s * s, series, RN_COUNT(series)));
    y = rn_vec_select(rn_vec_less(x, rn_vec_splat(INFINITY)), y, x);
    y = rn_vec_select(rn_vec_equal(x, rn_vec_zero()), rn_vec_splat(-INFINITY), y);
    return rn_vec_select(rn_vec_less(x, rn_vec_zero()), rn_vec_splat(NAN), y);
}

/* log(1 + x) for finite x > -1. The second term puts back what the sum rounded away. */
RN_INLINE RnVec rn_vec_log1p(RnVec x) {
    const RnVec sum = 1 + x;
    return rn_vec_log(sum) + (x - (sum - 1)) / sum;
}

RN_INLINE void rn_vecs_sigmoid(int n, const RnVec *x, RnVec *y) {
    RN_FOR_VECTORS (v, n)
        y[v] = -x[v];
    rn_vecs_exp(n, y, y);
    RN_FOR_VECTORS (v, n)
        y[v] = 1 / (1 + y[v]);
}

RN_INLINE RnVec rn_vec_sigmoid(RnVec x) {
    rn_vecs_sigmoid(1, &x, &x);
    return x;
}

RN_INLINE RnVec rn_vec_tanh(RnVec x) {
    const RnVec e = rn_vec_expm1(x + x);
    return e / (e + 2);
}

/* The standard normal distribution, (1 + erf(x / sqrt(2))) / 2. Below 1e-9, its error is small only beside that. */
RN_INLINE void rn_vecs_normal_cdf(int n, const RnVec *x, RnVec *y) {
    /* A weighted minimax fit of log2 of the mass above |x|. It falls all the way to minus infinity. */
    static const float fit[] = {-1.0f,          -1.1511045f,    -0.4592189f,     -0.052442808f,
                                0.006939704f,   1.6204187e-05f, -0.00029376292f, 8.276994e-05f,
                                -1.250212e-05f, 1.0512134e-06f, -3.8571194e-08f};
    RnVec tail[RN_BUNDLE];
    RN_FOR_VECTORS (v, n)
        tail[v] = rn_vec_abs(x[v]);
    rn_vecs_polynomial(n, tail, fit, RN_COUNT(fit), tail);
    rn_vecs_exp2(n, tail, tail);
    RN_FOR_VECTORS (v, n)
        y[v] = rn_vec_select(rn_vec_less(x[v], rn_vec_zero()), tail[v], 1 - tail[v]);
}
