/* References of the kernels that map elements. */
#include "kernel/cpu/ref/common.h"

#include <math.h>

void rn_ref_unary(RnDevice *device, const RnUnary *a) {
    (void)device;
    for (int64_t i = 0; i < a->rows * a->columns; i++) {
        const double factor =
            (double)a->scale * rn_dropout_factor(&a->dropout, i / a->columns, i % a->columns, a->columns);
        double slope;
        const double value = rn_ref_apply(a->op, a->x[i], &slope);
        rn_ref_put_if_wanted(a->y, i, factor * value + a->shift);
        if (a->slope)
            a->slope[i] = (float)(factor * slope);
    }
}

static double combine(RnBinaryOp op, double a, double b) {
    switch (op) {
    case RN_ADD:
        return a + b;
    case RN_SUBTRACT:
        return a - b;
    case RN_MULTIPLY:
        return a * b;
    case RN_DIVIDE:
        return a / b;
    case RN_MAXIMUM:
        return a > b || isnan(a) ? a : b;
    case RN_MINIMUM:
        return a < b || isnan(a) ? a : b;
    case RN_POWER:
        return pow(a, b);
    case RN_LESS:
        return a < b;
    case RN_LESS_EQUAL:
        return a <= b;
    case RN_EQUAL:
        return a == b;
    case RN_NOT_EQUAL:
        return a != b;
    default:
        return b != 0 ? a : 0;
    }
}

static double element(const RnOperand *x, int64_t row, int64_t column) {
    return x->data ? x->data[row * x->row_stride + column * x->column_stride] : x->constant;
}

void rn_ref_binary(RnDevice *device, const RnBinary *a) {
    (void)device;
    for (int64_t r = 0; r < a->rows; r++)
        for (int64_t c = 0; c < a->columns; c++)
            rn_ref_put_if_wanted(a->y, r * a->columns + c, combine(a->op, element(&a->a, r, c), element(&a->b, r, c)));
}

static void gate(const RnGate *a, bool backward) {
    for (int64_t r = 0; r < a->rows; r++)
        for (int64_t c = 0; c < a->columns; c++) {
            const int64_t at = r * a->columns + c, left = 2 * r * a->columns + c, right = left + a->columns;
            const double factor = rn_dropout_factor(&a->dropout, r, c, a->columns);
            double first_slope, second_slope;
            const double first = rn_ref_apply(a->first, a->x[left], &first_slope);
            const double second = rn_ref_apply(a->second, a->x[right], &second_slope);
            if (backward) {
                rn_ref_put_if_wanted(a->dx, left, a->dy[at] * factor * first_slope * second);
                rn_ref_put_if_wanted(a->dx, right, a->dy[at] * factor * first * second_slope);
            } else {
                a->y[at] = (float)(factor * first * second);
            }
        }
}

void rn_ref_gate(RnDevice *device, const RnGate *a) {
    (void)device;
    gate(a, false);
}

void rn_ref_gate_backward(RnDevice *device, const RnGate *a) {
    (void)device;
    gate(a, true);
}

void rn_ref_rotate(RnDevice *device, const RnRotate *a) {
    (void)device;
    const int64_t pairs = a->dim / 2;
    for (int64_t head = 0; head < a->rows * a->heads; head++) {
        const float *angles = a->table + a->positions[head / a->heads] * a->dim;
        for (int64_t part = 0; part < a->parts; part++)
            for (int64_t i = 0; i < pairs; i++) {
                float *pair = a->x + head * a->head_stride + part * a->dim + 2 * i;
                const double sine = a->inverse ? -angles[i] : angles[i], cosine = angles[pairs + i];
                const double first = pair[0], second = pair[1];
                pair[0] = (float)(first * cosine - second * sine);
                pair[1] = (float)(first * sine + second * cosine);
            }
    }
}
