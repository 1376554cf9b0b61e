/* The scalar reference of products with packed weights. */
#include "kernel/packed.h"
#include "kernel/cpu/ref.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* In float32, one operation at a time, so that every table gets the same integers. */
static void round_block(float *inputs, float input_norm, double *rounded) {
    float peak = RN_SMALLEST_PEAK, squares[2] = {0, 0};
    for (int i = 0; i < RN_PACKED_BLOCK; i++)
        peak = fmaxf(peak, fmaxf(fabsf(inputs[i]), fabsf(inputs[i] + inputs[i ^ 1])));
    const float finest = INT8_MAX / peak;
    for (int i = 0; i < RN_PACKED_BLOCK; i++) {
        const float scaled = inputs[i] * finest, square = scaled * scaled;
        squares[i / 2 % 2] += square;
    }
    const float factor = finest * fminf(1, input_norm / sqrtf(fmaxf(squares[0], squares[1])));
    for (int i = 0; i < RN_PACKED_BLOCK; i++)
        rounded[i] = (double)rintf(inputs[i] * factor) / factor;
}

static void read_inputs(const RnDevice *device, const RnPackedProduct *call, int64_t row, int64_t group, float *plain,
                        double *inputs) {
    const RnPackedWeights *weights = call->weights;
    const int64_t depth = rn_matrix_depth(&weights->form);
    memset(plain, 0, (size_t)rn_packed_depth(weights) * sizeof *plain);
    if (call->window.in)
        rn_packed_copy_window(call, row, group, plain);
    else
        memcpy(plain, call->x + row * depth, (size_t)depth * sizeof *plain);
    for (int64_t i = 0; i < depth; i++) {
        plain[i] *= weights->input_factors ? weights->input_factors[i] : 1;
        inputs[i] = plain[i];
        if (weights->dtype == RN_BF16 && device->precision == RN_PRECISION_BFLOAT16) {
            uint16_t half;
            rn_dtype_convert(&half, RN_BF16, &plain[i], RN_F32, 1);
            rn_dtype_convert(&inputs[i], RN_F64, &half, RN_BF16, 1);
        }
    }
    for (int64_t i = 0; weights->dtype == RN_I8 && i < depth; i += RN_PACKED_BLOCK)
        round_block(plain + i, weights->input_norm, inputs + i);
}

static void digest_row(const float *y, int64_t columns, RnDigest *digests) {
    for (int64_t first = 0; first < columns; first += RN_DIGEST_COLUMNS) {
        const int64_t end = RN_MIN(first + RN_DIGEST_COLUMNS, columns);
        float largest = -FLT_MAX;
        for (int64_t c = first; c < end; c++)
            largest = fmaxf(largest, y[c]);
        double sum = 0;
        for (int64_t c = first; c < end; c++)
            sum += exp((double)y[c] - largest);
        *digests++ = (RnDigest){largest, (float)sum};
    }
}

static void multiply(RnDevice *device, const RnPackedProduct *call) {
    const RnPackedWeights *weights = call->weights;
    const RnMatrixForm *form = &weights->form;
    const int64_t room = rn_packed_depth(weights), width = form->groups * form->columns;
    double *inputs = rn_device_workspace(device, (size_t)room * (sizeof(double) + sizeof(float)));
    if (!inputs)
        return;
    float *values = (float *)(inputs + room);
    for (int64_t row = 0; row < call->rows; row++) {
        for (int64_t column = 0; column < width; column++) {
            if (column % form->columns == 0)
                read_inputs(device, call, row, column / form->columns, values, inputs);
            rn_packed_read_column(weights, column, values);
            double sum = 0;
            for (int64_t i = 0; i < rn_matrix_depth(form); i++)
                sum += inputs[i] * values[i];
            sum *= weights->scales ? weights->scales[column] : 1;
            rn_ref_finish(&call->epilogue, (RnTarget){call->y, false}, width, width, row, column, sum);
        }
        if (call->digests)
            digest_row(call->y + row * width, width, call->digests + row * rn_digest_count(width));
    }
}

const RnPackedKernels rn_ref_packed_kernels = {multiply};
