/* Layer and batch normalisation. Variances are summed around a mean that is known, never as a difference of sums. */
#include "kernel/batch_statistics.h"
#include "kernel/cuda/activation.cuh"
#include "kernel/cuda/fold.cuh"

void rn_cuda_layer_norm(RnDevice *device, const RnLayerNorm *arguments) {
    const RnLayerNorm a = *arguments;
    const int64_t width = a.columns / a.groups;
    rn_for_each_row(device, a.rows * a.groups, width, [=] __device__(int64_t group) {
        const float *x = a.x + group * width;
        const int64_t column = group % a.groups * width;
        float sum = 0, squares = 0;
        RN_FOR_TEAM (i, a.centred ? width : 0)
            sum += x[i];
        const float mean = a.centred ? rn_team_fold(sum, RnSum()) / (float)width : 0.0f;
        RN_FOR_TEAM (i, width)
            squares += (x[i] - mean) * (x[i] - mean);
        const float inverse = 1 / sqrtf(rn_team_fold(squares, RnSum()) / (float)width + a.eps);
        RN_FOR_TEAM (i, width)
            a.y[group * width + i] =
                (x[i] - mean) * inverse * a.scale[column + i] + (a.bias ? a.bias[column + i] : 0.0f);
        if (a.statistics && threadIdx.x == 0) {
            a.statistics[2 * group] = mean;
            a.statistics[2 * group + 1] = inverse;
        }
    });
}

RN_DEVICE void add_parameter_gradients(float *dscale, float *dbias, int64_t column, RnPair sums) {
    if (dscale)
        dscale[column] += sums.first;
    if (dbias)
        dbias[column] += sums.second;
}

void rn_cuda_layer_norm_backward(RnDevice *device, const RnLayerNorm *arguments) {
    const RnLayerNorm a = *arguments;
    const int64_t width = a.columns / a.groups;
    rn_fold_columns(
        device, {1, a.rows, nullptr}, a.dscale || a.dbias ? a.columns : 0, RnPair{0, 0}, RnSum(),
        [=] __device__(int64_t row, int64_t column) {
            const float *statistics = a.statistics + 2 * (row * a.groups + column / width);
            const int64_t at = row * a.columns + column;
            return RnPair{a.dy[at] * (a.x[at] - statistics[0]) * statistics[1], a.dy[at]};
        },
        [=] __device__(int64_t, int64_t column, RnPair sums) {
            add_parameter_gradients(a.dscale, a.dbias, column, sums);
        });
    rn_for_each_row(device, a.dx.data ? a.rows * a.groups : 0, width, [=] __device__(int64_t group) {
        const float *x = a.x + group * width, *dy = a.dy + group * width, *scale = a.scale + group % a.groups * width;
        const float mean = a.statistics[2 * group], inverse = a.statistics[2 * group + 1];
        RnPair sums = {0, 0};
        RN_FOR_TEAM (i, width)
            sums = RnSum()(sums, RnPair{dy[i] * scale[i], dy[i] * scale[i] * (x[i] - mean)});
        sums = rn_team_fold(sums, RnSum());
        const float shift = a.centred ? sums.first / (float)width : 0.0f;
        const float projection = sums.second * inverse * inverse / (float)width;
        RN_FOR_TEAM (i, width)
            rn_put(a.dx, group * width + i, (dy[i] * scale[i] - shift - (x[i] - mean) * projection) * inverse);
    });
}

/* The mean is summed around the first row, and waits in the statistics for the second pass. */
static void measure_batch(RnDevice *device, const RnBatchNorm a) {
    const RnSegments all = {1, a.rows, nullptr};
    rn_fold_columns(
        device, all, a.columns, 0.0f, RnSum(),
        [=] __device__(int64_t row, int64_t column) { return a.x[row * a.columns + column] - a.x[column]; },
        [=] __device__(int64_t, int64_t column, float sum) {
            a.statistics[column] = a.rows ? a.x[column] + sum / (float)a.rows : 0.0f;
        });
    rn_fold_columns(
        device, all, a.columns, 0.0f, RnSum(),
        [=] __device__(int64_t row, int64_t column) {
            const float deviation = a.x[row * a.columns + column] - a.statistics[column];
            return deviation * deviation;
        },
        [=] __device__(int64_t, int64_t column, float squares) {
            rn_batch_norm_settle(&a, column, a.statistics[column], squares);
        });
}

RN_DEVICE float normalised(const RnBatchNorm &a, int64_t row, int64_t column) {
    return (a.x[row * a.columns + column] - a.statistics[column]) * a.statistics[a.columns + column];
}

RN_DEVICE RnPoint activated(const RnBatchNorm &a, float x, int64_t column) {
    return rn_activate(a.activation, a.scale ? x * a.scale[column] + a.bias[column] : x);
}

void rn_cuda_batch_norm(RnDevice *device, const RnBatchNorm *arguments) {
    const RnBatchNorm a = *arguments;
    if (a.from_batch)
        measure_batch(device, a);
    else
        rn_for_each(device, a.columns, [=] __device__(int64_t column) { rn_batch_norm_settle(&a, column, 0, 0); });
    rn_for_each_element(device, a.rows, a.columns, [=] __device__(int64_t row, int64_t column) {
        a.y[row * a.columns + column] = activated(a, normalised(a, row, column), column).value;
    });
}

void rn_cuda_batch_norm_backward(RnDevice *device, const RnBatchNorm *arguments) {
    const RnBatchNorm a = *arguments;
    RnPair *means = rn_scratch<RnPair>(device, RN_SCRATCH_KERNEL, a.columns);
    const float share = a.from_batch && a.rows ? 1.0f / (float)a.rows : 0.0f;
    rn_fold_columns(
        device, {1, a.rows, nullptr}, a.columns, RnPair{0, 0}, RnSum(),
        [=] __device__(int64_t row, int64_t column) {
            const float x = normalised(a, row, column),
                        gradient = a.dy[row * a.columns + column] * activated(a, x, column).slope;
            return RnPair{gradient * x, gradient};
        },
        [=] __device__(int64_t, int64_t column, RnPair sums) {
            add_parameter_gradients(a.dscale, a.dbias, column, sums);
            means[column] = {sums.first * share, sums.second * share};
        });
    rn_for_each_element(device, a.dx.data ? a.rows : 0, a.columns, [=] __device__(int64_t row, int64_t column) {
        const float x = normalised(a, row, column),
                    gradient = a.dy[row * a.columns + column] * activated(a, x, column).slope;
        const float factor = a.statistics[a.columns + column] * (a.scale ? a.scale[column] : 1.0f);
        rn_put(a.dx, row * a.columns + column, factor * (gradient - x * means[column].first - means[column].second));
    });
}
