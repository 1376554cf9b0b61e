/* Positive numbers with a float's digits and a far wider range, for sums over paths. Logarithms in floats lose a digit
 * for each tenfold of a sequence's length, and rescaled doubles still underflow; these do neither, and their arithmetic
 * is a few integer operations that vectorise. */
#pragma once

#include "kernel/random.h"

#include <math.h>
#include <string.h>

/* mantissa * 2^exponent. Zero is merely a number that is too small to matter. */
typedef struct {
    float mantissa; /* from 1 up to 2 */
    int32_t exponent;
} RnWide;

enum { RN_WIDE_LEAST_EXPONENT = -(1 << 29) };
#define RN_WIDE_LEAST_LOG (-1e6f) /* a factor whose logarithm is below this counts as zero */

RN_ANY_DEVICE RnWide rn_wide_make(float positive, int32_t exponent) {
    int32_t bits;
    memcpy(&bits, &positive, sizeof bits);
    RnWide x;
    x.exponent = RN_MAX(exponent + (bits >> 23) - 127, (int32_t)RN_WIDE_LEAST_EXPONENT);
    bits = (bits & 0x7fffff) | 0x3f800000;
    memcpy(&x.mantissa, &bits, sizeof bits);
    return x;
}

RN_ANY_DEVICE RnWide rn_wide_one_if(bool condition) {
    const RnWide x = {1.0f, condition ? 0 : (int32_t)RN_WIDE_LEAST_EXPONENT};
    return x;
}

RN_ANY_DEVICE bool rn_wide_is_zero(RnWide x) {
    return x.exponent < RN_WIDE_LEAST_EXPONENT / 2;
}

/* x / 2^exponent, kept between 2^-64 and 2^64. */
RN_ANY_DEVICE float rn_wide_scaled(RnWide x, int32_t exponent) {
    int32_t bits;
    memcpy(&bits, &x.mantissa, sizeof bits);
    bits += RN_MIN(RN_MAX(x.exponent - exponent, -64), 63) * (1 << 23);
    memcpy(&x.mantissa, &bits, sizeof bits);
    return x.mantissa;
}

RN_ANY_DEVICE RnWide rn_wide_multiply(RnWide a, RnWide b) {
    return rn_wide_make(a.mantissa * b.mantissa, a.exponent + b.exponent);
}

RN_ANY_DEVICE RnWide rn_wide_add(RnWide a, RnWide b) {
    const int32_t exponent = RN_MAX(a.exponent, b.exponent);
    return rn_wide_make(rn_wide_scaled(a, exponent) + rn_wide_scaled(b, exponent), exponent);
}

/* a + b + c * 2^c_shift, where c_shift is 0 or RN_WIDE_LEAST_EXPONENT. */
RN_ANY_DEVICE RnWide rn_wide_add3(RnWide a, RnWide b, RnWide c, int32_t c_shift) {
    c.exponent += c_shift;
    const int32_t larger = RN_MAX(a.exponent, b.exponent), exponent = RN_MAX(larger, c.exponent);
    return rn_wide_make(rn_wide_scaled(a, exponent) + rn_wide_scaled(b, exponent) + rn_wide_scaled(c, exponent),
                        exponent);
}

/* a * b / total, which is a probability. */
RN_ANY_DEVICE float rn_wide_share(RnWide a, RnWide b, RnWide total) {
    a.exponent += b.exponent;
    return rn_wide_scaled(a, total.exponent) * b.mantissa * (1.0f / total.mantissa);
}

/* For x up to 0. NaN gives zero. */
RN_ANY_DEVICE RnWide rn_wide_exp(float x) {
    if (!(x > RN_WIDE_LEAST_LOG))
        return rn_wide_one_if(false);
    const float n = rintf(x * 1.442695041f);
    return rn_wide_make(expf(fmaf(n, 1.904654e-9f, fmaf(n, -0.693147182f, x))), (int32_t)n);
}

RN_ANY_DEVICE double rn_wide_log(RnWide x) {
    return (double)logf(x.mantissa) + x.exponent * 0.6931471805599453;
}
