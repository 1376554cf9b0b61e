/* For back ends: the step of batch normalisation that is taken once for each column. */
#pragma once

#include "kernel/reduction.h"

#include <math.h>

/* Writes a column's statistics and moves the running ones. `squares` is the sum of the rows' squared deviations from
 * their `mean`; neither is read without from_batch. */
RN_ANY_DEVICE void rn_batch_norm_settle(const RnBatchNorm *a, int64_t column, float mean, float squares) {
    const float variance = a->from_batch ? squares / (float)RN_MAX(a->rows, 1) : a->running_variance[column];
    a->statistics[column] = a->from_batch ? mean : a->running_mean[column];
    a->statistics[a->columns + column] = 1 / sqrtf(variance + a->eps);
    if (!a->from_batch || !a->running_mean || a->rows == 0)
        return;
    const float estimate = a->unbiased && a->rows > 1 ? squares / (float)(a->rows - 1) : variance;
    a->running_mean[column] += a->momentum * (mean - a->running_mean[column]);
    a->running_variance[column] += a->momentum * (estimate - a->running_variance[column]);
}
