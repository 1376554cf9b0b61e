/* Matrix products. The library adds a bias and a residual as it stores; any other epilogue is one pass of our own. */
#include "kernel/cuda/activation.cuh"
#include "kernel/cuda/blas.h"
#include "kernel/cuda/fold.cuh"
#include "kernel/cuda/matmul.cuh"
#include "kernel/cuda/quad.cuh"

/* Tensor cores want every line of a matrix to start at a multiple of 16 bytes. */
static int64_t padded(int64_t length) {
    return rn_divide_up(length, 8) * 8;
}

/* A matrix as it lies in memory. A lone line may come with any stride, but the library wants one that spans it. */
struct Lines {
    const float *data;
    int64_t count, length, stride;
    bool transposed;
};

static Lines lines_of(RnMatrix x, int64_t rows, int64_t columns) {
    const int64_t count = x.transposed ? columns : rows, length = x.transposed ? rows : columns;
    return {x.data, count, length, count == 1 ? RN_MAX(x.stride, length) : x.stride, x.transposed};
}

/* In bfloat16 an operand is always rounded into a copy. Otherwise it is copied only where that gets tensor cores, or
 * where its lines overlap. */
static size_t copy_bytes(const RnDevice *device, const Lines &x) {
    const bool is_aligned = ((uintptr_t)x.data | (uintptr_t)x.stride * 4) % 16 == 0;
    if (device->precision == RN_PRECISION_BFLOAT16)
        return rn_cuda_aligned((size_t)(x.count * padded(x.length)) * 2);
    const bool stays = x.stride >= x.length && (is_aligned || device->precision == RN_PRECISION_FLOAT32);
    return stays ? 0 : rn_cuda_aligned((size_t)(x.count * padded(x.length)) * 4);
}

static RnBlasOperand prepare_operand(RnDevice *device, const Lines x, void *copy) {
    if (copy_bytes(device, x) == 0)
        return {x.data, x.stride, x.transposed};
    const int64_t stride = padded(x.length);
    const bool rounds = device->precision == RN_PRECISION_BFLOAT16;
    rn_for_each_element<8>(device, x.count, x.length, [=] __device__(int64_t line, int64_t i) {
        const float *from = x.data + line * x.stride + i;
        const RnQuad low = rn_quad_load(from, x.length - i), high = rn_quad_load(from + 4, x.length - i - 4);
        if (rounds) {
            ((uint4 *)copy)[(line * stride + i) / 8] =
                uint4{rn_bfloat16_pair(low.lane[0], low.lane[1]), rn_bfloat16_pair(low.lane[2], low.lane[3]),
                      rn_bfloat16_pair(high.lane[0], high.lane[1]), rn_bfloat16_pair(high.lane[2], high.lane[3])};
        } else {
            rn_quad_put({(float *)copy, false}, line * stride + i, low, 4);
            rn_quad_put({(float *)copy, false}, line * stride + i + 4, high, 4);
        }
    });
    return {copy, stride, x.transposed};
}

void rn_apply_epilogue(RnDevice *device, const RnMatmul *arguments, const float *product, int64_t stride) {
    const RnMatmul a = *arguments;
    const float scale = a.epilogue.scale == 0 ? 1.0f : a.epilogue.scale;
    rn_for_each_element<4>(device, a.m, a.n, [=] __device__(int64_t row, int64_t column) {
        const RnEpilogue &e = a.epilogue;
        const int64_t at = row * a.y_stride + column, left = a.n - column;
        const RnQuad p = rn_quad_load_or(product, row * stride + column, left, 0),
                     bias = rn_quad_load_or(e.bias, column, left, 0);
        RnQuad y = rn_quad_load_or(e.residual, at, left, 0), slope = rn_quad_load_or(e.factor, at, left, 1);
        RN_FOR_LANES (i) {
            const float factor = slope.lane[i] * scale * rn_dropout_factor(&e.dropout, row, column + i, a.n);
            const RnPoint point = rn_activate(e.activation, p.lane[i] + bias.lane[i]);
            y.lane[i] += factor * point.value;
            slope.lane[i] = factor * point.slope;
        }
        rn_quad_put(a.y, at, y, left);
        rn_quad_put({e.slope, false}, at, slope, left);
    });
}

/* The library's ReLU may turn NaN into 0 and its GELU is the approximate one, so no activation is left to it. */
static bool library_can_finish(const RnMatmul *a) {
    const RnEpilogue *e = &a->epilogue;
    const bool is_scaled = e->scale != 0 && e->scale != 1;
    return a->y.data && a->y_stride >= a->n && e->activation == RN_IDENTITY && !e->dropout.threshold && !e->factor &&
           !e->slope && !(is_scaled && e->bias) && !(a->y.add && e->residual);
}

/* False if the result was to go straight to y, and the library has no algorithm for that. */
static bool multiply(RnDevice *device, const RnMatmul *a, bool straight) {
    const Lines left = lines_of(a->a, a->m, a->k), right = lines_of(a->b, a->k, a->n);
    const size_t left_bytes = copy_bytes(device, left), operand_bytes = left_bytes + copy_bytes(device, right);
    const size_t result_bytes = straight ? 0 : (size_t)(a->m * padded(a->n)) * sizeof(float);
    char *scratch = (char *)rn_cuda_scratch(device, RN_SCRATCH_PRODUCT, operand_bytes + result_bytes);
    if (!scratch)
        return true;
    RnBlasProduct p = {a->m,
                       a->n,
                       a->k,
                       prepare_operand(device, left, scratch),
                       prepare_operand(device, right, scratch + left_bytes),
                       1,
                       nullptr,
                       nullptr,
                       (float *)(scratch + operand_bytes),
                       padded(a->n)};
    if (straight) {
        p.scale = a->epilogue.scale == 0 ? 1.0f : a->epilogue.scale;
        p.addend = a->y.add ? a->y.data : a->epilogue.residual;
        p.bias = a->epilogue.bias;
        p.y = a->y.data;
        p.y_stride = a->y_stride;
        return rn_blas_multiply(rn_cuda_of(device), &p);
    }
    if (!rn_blas_multiply(rn_cuda_of(device), &p))
        rn_fail(&device->error, "cuBLASLt has no algorithm for a product of %lld x %lld x %lld", (long long)a->m,
                (long long)a->n, (long long)a->k);
    rn_apply_epilogue(device, a, p.y, p.y_stride);
    return true;
}

void rn_cuda_matmul(RnDevice *device, const RnMatmul *a) {
    if (a->b_column_sums)
        rn_add_column_sums(device, a->b.data, a->k, a->n, a->b.stride, a->b_column_sums);
    if (a->m == 0 || a->n == 0 || a->k == 0)
        rn_apply_epilogue(device, a, nullptr, 0);
    else if (!library_can_finish(a) || !multiply(device, a, true))
        multiply(device, a, false);
}
