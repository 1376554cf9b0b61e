/* References of the kernels that sum or compare along an axis. */
#include "kernel/cpu/ref/common.h"

#include <math.h>

static double reduce_column(const RnReduce *a, int64_t begin, int64_t end, int64_t column) {
    if (begin == end)
        return 0;
    double result = a->x[begin * a->columns + column];
    for (int64_t r = begin + 1; r < end; r++) {
        const double x = a->x[r * a->columns + column];
        if (a->op == RN_REDUCE_SUM || a->op == RN_REDUCE_MEAN)
            result += x;
        else if (isnan(x) || (a->op == RN_REDUCE_MAX ? x > result : x < result))
            result = x;
    }
    return a->op == RN_REDUCE_MEAN ? result / (double)(end - begin) : result;
}

void rn_ref_reduce(RnDevice *device, const RnReduce *a) {
    (void)device;
    for (int64_t s = 0; s < rn_reduce_segments(a); s++)
        for (int64_t c = 0; c < a->columns; c++)
            rn_ref_put_if_wanted(a->y, s * a->columns + c,
                                 reduce_column(a, rn_reduce_start(a, s), rn_reduce_start(a, s + 1), c));
}

void rn_ref_reduce_backward(RnDevice *device, const RnReduce *a) {
    (void)device;
    for (int64_t i = 0; i < rn_reduce_segments(a) * a->columns; i++) {
        const int64_t begin = rn_reduce_start(a, i / a->columns), end = rn_reduce_start(a, i / a->columns + 1);
        bool found = false;
        for (int64_t r = begin; r < end; r++) {
            const int64_t at = r * a->columns + i % a->columns;
            double gradient = a->dy[i];
            if (a->op == RN_REDUCE_MEAN)
                gradient /= (double)(end - begin);
            if (a->op == RN_REDUCE_MAX || a->op == RN_REDUCE_MIN) {
                const bool first = !found && a->x[at] == a->y.data[i];
                gradient = first ? gradient : 0;
                found |= first;
            }
            rn_ref_put_if_wanted(a->dx, at, gradient);
        }
    }
}

void rn_ref_sum_squares(RnDevice *device, const RnSumSquares *a) {
    (void)device;
    double sum = 0;
    for (int64_t i = 0; i < a->count; i++)
        sum += (double)a->x[i] * a->x[i];
    rn_ref_put_if_wanted(a->sum, 0, sum);
}

double rn_ref_log_sum_exp(const float *x, int64_t count) {
    double largest = -INFINITY, sum = 0;
    for (int64_t i = 0; i < count; i++)
        largest = fmax(largest, x[i]);
    for (int64_t i = 0; i < count; i++)
        sum += exp(x[i] - largest);
    return largest + log(sum);
}

void rn_ref_softmax(RnDevice *device, const RnSoftmax *a) {
    (void)device;
    for (int64_t r = 0; r < a->rows; r++) {
        const double log_sum = rn_ref_log_sum_exp(a->x + r * a->columns, a->columns);
        for (int64_t i = r * a->columns; i < (r + 1) * a->columns; i++)
            a->y[i] = (float)(a->log ? a->x[i] - log_sum : exp(a->x[i] - log_sum));
    }
}

void rn_ref_softmax_backward(RnDevice *device, const RnSoftmax *a) {
    (void)device;
    for (int64_t r = 0; r < a->rows; r++) {
        const int64_t begin = r * a->columns, end = begin + a->columns;
        double sum = 0;
        for (int64_t i = begin; i < end; i++)
            sum += a->log ? a->dy[i] : (double)a->dy[i] * a->y[i];
        for (int64_t i = begin; i < end; i++)
            rn_ref_put_if_wanted(a->dx, i, a->log ? a->dy[i] - exp((double)a->y[i]) * sum : a->y[i] * (a->dy[i] - sum));
    }
}

static bool ranks_before(const float *x, int64_t i, int64_t j) {
    if (isnan(x[i]) != isnan(x[j]))
        return isnan(x[j]);
    return x[i] > x[j] || (!(x[i] < x[j]) && i < j);
}

int64_t rn_ref_next_largest(const float *x, int64_t count, int64_t previous) {
    int64_t best = -1;
    for (int64_t i = 0; i < count; i++)
        if ((previous < 0 || ranks_before(x, previous, i)) && (best < 0 || ranks_before(x, i, best)))
            best = i;
    return best;
}

void rn_ref_top_k(RnDevice *device, const RnTopK *a) {
    (void)device;
    for (int64_t r = 0; r < a->rows; r++) {
        const float *x = a->x + r * a->columns;
        int64_t best = -1;
        for (int64_t i = r * a->k; i < (r + 1) * a->k; i++) {
            best = rn_ref_next_largest(x, a->columns, best);
            a->indices[i] = (int32_t)best;
            if (a->values)
                a->values[i] = x[best];
        }
    }
}
