/* Each RnUnaryOp of vectors, with its derivative. */
#pragma once

#include "kernel/cpu/vec_math.h"
#include "kernel/elementwise.h"

/* Lane by lane, for functions that are too rare to deserve better. */
static inline RnVec rn_vec_map(float (*function)(float), RnVec x) {
    for (int i = 0; i < RN_LANES; i++)
        x[i] = function(x[i]);
    return x;
}

/* These two are as rn_vecs_apply(). */
RN_INLINE void rn_vecs_swish(int n, const RnVec *x, RnVec *y, RnVec *slope) {
    RnVec sigmoid[RN_BUNDLE];
    rn_vecs_sigmoid(n, x, sigmoid);
    RN_FOR_VECTORS (v, n)
        y[v] = x[v] * sigmoid[v];
    RN_FOR_VECTORS (v, n)
        slope[v] = rn_vec_fma(y[v], 1 - sigmoid[v], sigmoid[v]);
}

RN_INLINE void rn_vecs_gelu(int n, const RnVec *x, RnVec *y, RnVec *slope, bool needs_slope) {
    RnVec below[RN_BUNDLE], density[RN_BUNDLE] = {0};
    rn_vecs_normal_cdf(n, x, below);
    if (needs_slope) {
        const float log_peak = -1.3257481f; /* log2(1 / sqrt(2 pi)) */
        RN_FOR_VECTORS (v, n)
            density[v] = rn_vec_fma(x[v] * (float)(-M_LOG2E / 2), x[v], rn_vec_splat(log_peak));
        rn_vecs_exp2(n, density, density);
    }
    RN_FOR_VECTORS (v, n)
        slope[v] = rn_vec_fma(x[v], density[v], below[v]);
    RN_FOR_VECTORS (v, n)
        y[v] = x[v] * below[v];
}

/* op(x), and its derivative in *slope. This is all the functions' code, unless `op` is a constant; so either make it
 * one with RN_FOR_UNARY_OP, or call this from few places. An unused slope costs nothing. */
RN_INLINE RnVec rn_vec_apply(RnUnaryOp op, RnVec x, RnVec *slope) {
    const RnVec zero = rn_vec_zero(), one = rn_vec_splat(1);
    const RnMask off = rn_vec_less_equal(x, zero);
    RnVec y, density;
    switch (op) {
    case RN_RELU:
        *slope = rn_vec_select(off, zero, one);
        return rn_vec_max(zero, x);
    case RN_SIGMOID:
        y = rn_vec_sigmoid(x);
        *slope = y * (1 - y);
        return y;
    case RN_TANH:
        y = rn_vec_tanh(x);
        *slope = rn_vec_fma(-y, y, one);
        return y;
    case RN_SWISH:
        rn_vecs_swish(1, &x, &y, slope);
        return y;
    case RN_GELU:
        rn_vecs_gelu(1, &x, &y, slope, true);
        return y;
    case RN_GELU_TANH:
        y = rn_vec_sigmoid(x * (RN_GELU_LINEAR + RN_GELU_CUBIC * x * x));
        density = x * y * (1 - y); /* first, so that a huge x gives 0 */
        *slope = rn_vec_fma(density * x, 3 * RN_GELU_CUBIC * x, rn_vec_fma(density, rn_vec_splat(RN_GELU_LINEAR), y));
        return x * y;
    case RN_RELU_SQUARE:
        y = rn_vec_max(zero, x);
        *slope = y + y;
        return y * y;
    case RN_LEAKY_RELU:
        *slope = rn_vec_select(off, rn_vec_splat(0.2f), one);
        return x * *slope;
    case RN_ELU:
        *slope = rn_vec_select(off, rn_vec_exp(x), one);
        return rn_vec_select(off, rn_vec_expm1(x), x);
    case RN_SOFTPLUS:
        *slope = rn_vec_sigmoid(x);
        return rn_vec_max(zero, x) + rn_vec_log1p(rn_vec_exp(-rn_vec_abs(x)));
    case RN_SELU:
        *slope = rn_vec_select(off, RN_SELU_DEPTH * rn_vec_exp(x), rn_vec_splat(RN_SELU_SLOPE));
        return rn_vec_select(off, RN_SELU_DEPTH * rn_vec_expm1(x), RN_SELU_SLOPE * x);
    case RN_LOG_SIGMOID:
        *slope = rn_vec_sigmoid(-x);
        return -(rn_vec_max(zero, -x) + rn_vec_log1p(rn_vec_exp(-rn_vec_abs(x))));
    case RN_EXP:
        *slope = rn_vec_exp(x);
        return *slope;
    case RN_LOG:
        *slope = 1 / x;
        return rn_vec_log(x);
    case RN_SQRT:
        y = rn_vec_sqrt(x);
        *slope = 0.5f / y;
        return y;
    case RN_RSQRT:
        y = 1 / rn_vec_sqrt(x);
        *slope = -0.5f * y * y * y;
        return y;
    case RN_SQUARE:
        *slope = x + x;
        return x * x;
    case RN_ABS:
        *slope = rn_vec_select(rn_vec_less(zero, x), one, rn_vec_select(rn_vec_less(x, zero), -one, zero));
        return rn_vec_abs(x);
    case RN_SIN:
        *slope = rn_vec_map(cosf, x);
        return rn_vec_map(sinf, x);
    case RN_COS:
        *slope = -rn_vec_map(sinf, x);
        return rn_vec_map(cosf, x);
    case RN_IDENTITY:
    case RN_UNARY_COUNT:
        break;
    }
    *slope = one;
    return x;
}

/* The same for `n` vectors, as in vec_math.h. Without `needs_slope`, the slopes may be anything. */
RN_INLINE void rn_vecs_apply(RnUnaryOp op, int n, const RnVec *x, RnVec *y, RnVec *slope, bool needs_slope) {
    if (n > 1 && op == RN_SWISH)
        rn_vecs_swish(n, x, y, slope);
    else if (n > 1 && op == RN_GELU)
        rn_vecs_gelu(n, x, y, slope, needs_slope);
    else
        RN_FOR_VECTORS (v, n)
            y[v] = rn_vec_apply(op, x[v], &slope[v]);
}

/* Calls an RN_INLINE function(op, ...), with a copy of its own for each of the activations that models use most. */
#define RN_FOR_UNARY_OP(op, function, ...)                                                                             \
    ((op) == RN_IDENTITY ? function(RN_IDENTITY, __VA_ARGS__)                                                          \
     : (op) == RN_RELU   ? function(RN_RELU, __VA_ARGS__)                                                              \
     : (op) == RN_SWISH  ? function(RN_SWISH, __VA_ARGS__)                                                             \
     : (op) == RN_GELU   ? function(RN_GELU, __VA_ARGS__)                                                              \
                         : function(op, __VA_ARGS__))

/* RN_IN_BUNDLES within such a function. The rare activations share one copy, which is long enough without bundles. */
#define RN_IN_BUNDLES_FOR(op, count, step, ...) RN_IN_BUNDLES_IF(__builtin_constant_p(op), count, step, __VA_ARGS__)
