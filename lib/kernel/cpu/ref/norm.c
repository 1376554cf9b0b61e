/* References of layer and batch normalisation. */
#include "kernel/cpu/ref/common.h"

#include <math.h>

static double mean_of(const float *x, int64_t count, int64_t stride) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += x[i * stride];
    return sum / (double)RN_MAX(count, 1);
}

static double variance_of(const float *x, int64_t count, int64_t stride, double mean) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += (x[i * stride] - mean) * (x[i * stride] - mean);
    return sum / (double)RN_MAX(count, 1);
}

void rn_ref_layer_norm(RnDevice *device, const RnLayerNorm *a) {
    (void)device;
    for (int64_t g = 0; g < a->rows * a->groups; g++) {
        const int64_t width = a->columns / a->groups;
        const double mean = a->centred ? mean_of(a->x + g * width, width, 1) : 0;
        const double inverse = 1 / sqrt(variance_of(a->x + g * width, width, 1, mean) + a->eps);
        for (int64_t i = g * width; i < (g + 1) * width; i++) {
            const int64_t c = i % a->columns;
            a->y[i] = (float)((a->x[i] - mean) * inverse * a->scale[c] + (a->bias ? a->bias[c] : 0));
        }
        if (a->statistics) {
            a->statistics[2 * g] = (float)mean;
            a->statistics[2 * g + 1] = (float)inverse;
        }
    }
}

static double normalised_in_group(const RnLayerNorm *a, int64_t i) {
    const float *statistics = a->statistics + 2 * (i / (a->columns / a->groups));
    return ((double)a->x[i] - statistics[0]) * statistics[1];
}

void rn_ref_layer_norm_backward(RnDevice *device, const RnLayerNorm *a) {
    (void)device;
    for (int64_t c = 0; c < a->columns; c++) {
        double dscale = 0, dbias = 0;
        for (int64_t i = c; i < a->rows * a->columns; i += a->columns) {
            dscale += a->dy[i] * normalised_in_group(a, i);
            dbias += a->dy[i];
        }
        rn_ref_put_if_wanted((RnTarget){a->dscale, true}, c, dscale);
        rn_ref_put_if_wanted((RnTarget){a->dbias, true}, c, dbias);
    }
    for (int64_t g = 0; g < a->rows * a->groups; g++) {
        const int64_t width = a->columns / a->groups;
        double mean = 0, projection = 0;
        for (int64_t i = g * width; i < (g + 1) * width; i++) {
            const double share = (double)a->dy[i] * a->scale[i % a->columns] / (double)width;
            mean += a->centred ? share : 0;
            projection += share * normalised_in_group(a, i);
        }
        for (int64_t i = g * width; i < (g + 1) * width; i++) {
            const double gradient = (double)a->dy[i] * a->scale[i % a->columns];
            rn_ref_put_if_wanted(a->dx, i,
                                 (gradient - mean - normalised_in_group(a, i) * projection) * a->statistics[2 * g + 1]);
        }
    }
}

static double normalised_in_column(const RnBatchNorm *a, int64_t i) {
    const int64_t c = i % a->columns;
    return ((double)a->x[i] - a->statistics[c]) * a->statistics[a->columns + c];
}

static double activated(const RnBatchNorm *a, int64_t i, double *slope) {
    const double x = normalised_in_column(a, i);
    return rn_ref_apply(a->activation, a->scale ? x * a->scale[i % a->columns] + a->bias[i % a->columns] : x, slope);
}

void rn_ref_batch_norm(RnDevice *device, const RnBatchNorm *a) {
    (void)device;
    for (int64_t c = 0; c < a->columns; c++) {
        const double mean = a->from_batch ? mean_of(a->x + c, a->rows, a->columns) : a->running_mean[c];
        const double variance =
            a->from_batch ? variance_of(a->x + c, a->rows, a->columns, mean) : a->running_variance[c];
        a->statistics[c] = (float)mean;
        a->statistics[a->columns + c] = (float)(1 / sqrt(variance + a->eps));
        if (a->from_batch && a->running_mean && a->rows > 0) {
            const double correction = a->unbiased && a->rows > 1 ? (double)a->rows / (double)(a->rows - 1) : 1;
            a->running_mean[c] += (float)(a->momentum * (mean - a->running_mean[c]));
            a->running_variance[c] += (float)(a->momentum * (variance * correction - a->running_variance[c]));
        }
    }
    double slope;
    for (int64_t i = 0; i < a->rows * a->columns; i++)
        a->y[i] = (float)activated(a, i, &slope);
}

static double gradient_before_activation(const RnBatchNorm *a, int64_t i) {
    double slope;
    activated(a, i, &slope);
    return a->dy[i] * slope;
}

void rn_ref_batch_norm_backward(RnDevice *device, const RnBatchNorm *a) {
    (void)device;
    for (int64_t c = 0; c < a->columns; c++) {
        double dscale = 0, dbias = 0;
        for (int64_t i = c; i < a->rows * a->columns; i += a->columns) {
            dscale += gradient_before_activation(a, i) * normalised_in_column(a, i);
            dbias += gradient_before_activation(a, i);
        }
        rn_ref_put_if_wanted((RnTarget){a->dscale, true}, c, dscale);
        rn_ref_put_if_wanted((RnTarget){a->dbias, true}, c, dbias);
        const double factor = (double)a->statistics[a->columns + c] * (a->scale ? a->scale[c] : 1);
        for (int64_t i = c; i < a->rows * a->columns; i += a->columns) {
            const double through_statistics = (dbias + normalised_in_column(a, i) * dscale) / (double)a->rows;
            rn_ref_put_if_wanted(
                a->dx, i, factor * (gradient_before_activation(a, i) - (a->from_batch ? through_statistics : 0)));
        }
    }
}
