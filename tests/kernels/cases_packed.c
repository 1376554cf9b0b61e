/* Products with packed weights. A device that has none passes without running them. */
#include <math.h>
#include <string.h>

#include "kernel/cpu/cpu.h"
#include "kernel/packed.h"
#include "kernels/harness.h"

/* Values that are all as large as can be, and of one sign, would make any careless sum saturate. */
typedef enum { EVEN, WITH_OUTLIERS, EXTREME, KINDS } Kind;

static float draw_value(RnCaseRun *t, Kind kind, float sign) {
    const float value = rn_case_float(t, -1, 1);
    if (kind == EXTREME)
        return value > -0.9f ? sign : -sign;
    return kind == WITH_OUTLIERS && rn_case_int(t, 0, 30) > 0 ? value / 64 : value;
}

static void pack(RnCaseRun *t, RnPackedWeights *weights, Kind kind) {
    const int64_t count = weights->form.groups * weights->form.columns * rn_matrix_depth(&weights->form);
    const float sign = rn_case_flip(t) ? 1 : -1;
    const RnDtype dtype = weights->dtype == RN_I8 ? RN_I8 : RN_F32;
    void *values = rn_case_host(t, count);
    for (int64_t i = 0; i < count; i++) {
        const float value = draw_value(t, kind, sign);
        if (dtype == RN_I8)
            ((int8_t *)values)[i] = (int8_t)floorf(value * 127.5f);
        else
            ((float *)values)[i] = value;
    }
    RnPacker *packer = rn_packer_new(weights, &t->error);
    for (int64_t done = 0, run; packer && done < count; done += run) {
        run = rn_case_int(t, 1, count - done);
        if (!rn_packer_add(packer, (char *)values + (size_t)done * rn_dtype_size(dtype), dtype, run))
            rn_fail(&t->error, "finite weights were refused");
    }
    rn_packer_free(packer);
}

static const RnPackedWeights *draw_weights(RnCaseRun *t, RnMatrixForm form, RnDtype dtype) {
    RnPackedWeights *weights = RN_ARENA_NEW(&t->arena, RnPackedWeights);
    *weights = (RnPackedWeights){form, .dtype = dtype};
    const int64_t depth = rn_matrix_depth(&form), outputs = form.groups * form.columns;
    const int64_t words = RN_PACKED_BANKS * rn_packed_bank_words(weights);
    weights->words = (uint32_t *)rn_case_scratch(t, NULL, words);
    if (weights->dtype == RN_I8)
        weights->scales = (float *)rn_case_input_in(t, outputs, 0, 1.0f / 127);
    if (rn_case_int(t, 0, 3) == 0)
        weights->input_factors = (float *)rn_case_input(t, depth);
    pack(t, weights, (Kind)rn_case_int(t, 0, KINDS - 1));
    return weights;
}

static RnDtype dtype_of_round(const RnCaseRun *t) {
    static const RnDtype dtypes[] = {RN_I8, RN_F32, RN_I8, RN_BF16};
    return dtypes[t->round % 4];
}

static void run_product(RnCaseRun *t, RnPackedProduct call, RnMatrixForm form, RnDtype dtype, int64_t inputs) {
    if (!t->device->packed)
        return;
    call.weights = draw_weights(t, form, dtype);
    const Kind kind = (Kind)rn_case_int(t, 0, KINDS - 1);
    const float sign = rn_case_flip(t) ? 1 : -1;
    float *x = rn_case_host(t, inputs);
    for (int64_t i = 0; i < inputs; i++)
        x[i] = draw_value(t, kind, sign);
    /* Some rounds run as on the older CPUs of this table. Without the instructions, no input may be rounded. */
    const bool lacks_dot_products = t->round % 4 == 2, lacks_bfloat16 = t->round % 8 == 7;
    if (call.weights->dtype == RN_BF16 && t->precision == RN_PRECISION_BFLOAT16 && !lacks_bfloat16) {
        ((RnPackedWeights *)call.weights)->input_factors = NULL; /* so that there is nothing left to round */
        for (int64_t i = 0; i < inputs; i++)
            x[i] = rn_bfloat16_widen(rn_bfloat16_round(x[i]));
    }
    call.x = rn_case_input_from(t, x, inputs);
    const int64_t width = form.groups * form.columns;
    t->tolerance = (RnTolerance){1e-5 + 5e-7 * (double)rn_matrix_depth(&form), 3e-5, 0};
    call.y = rn_case_output(t, "y", call.rows * width);
    if (!call.window.in && rn_case_flip(t))
        call.digests = (RnDigest *)rn_case_output(t, "digests", 2 * call.rows * rn_digest_count(width));
    call.epilogue.bias = rn_case_flip(t) ? rn_case_input(t, width) : NULL;
    call.epilogue.activation = (RnUnaryOp)RN_CASE_PICK(t, RN_IDENTITY, RN_IDENTITY, RN_GELU);
    call.epilogue.residual = rn_case_flip(t) ? rn_case_input(t, call.rows * width) : NULL;
    rn_case_note(t, "%s, rows %ld, groups %ld, taps %ld, channels %ld, columns %ld", rn_dtype_name(call.weights->dtype),
                 (long)call.rows, (long)form.groups, (long)form.taps, (long)form.channels, (long)form.columns);
    RnCpuDevice *cpu = (RnCpuDevice *)t->device;
    const bool had_dot_products = cpu->has_dot_products, had_bfloat16 = cpu->has_bfloat16;
    cpu->has_dot_products &= !lacks_dot_products;
    cpu->has_bfloat16 &= !lacks_bfloat16;
    t->device->packed->multiply(t->device, &call);
    cpu->has_dot_products = had_dot_products;
    cpu->has_bfloat16 = had_bfloat16;
}

static void run_linear(RnCaseRun *t, int64_t rows, int64_t columns, int64_t depth) {
    run_product(t, (RnPackedProduct){.rows = rows}, (RnMatrixForm){1, 1, depth, columns, rn_case_flip(t)},
                dtype_of_round(t), rows * depth);
}

RN_KERNEL_CASE(packed_product_of_every_height, 104) {
    run_linear(t, t->round / 4, rn_case_int(t, 1, 50), rn_case_int(t, 1, 70));
}

RN_KERNEL_CASE(packed_product_of_long_sums, 16) {
    run_linear(t,
               t->round & 4   ? rn_case_int(t, 1, 3)
               : t->round & 8 ? 49
                              : 26,
               t->small ? 3 : 20, rn_case_int(t, 1030, 1300));
}

RN_KERNEL_CASE(packed_product_of_a_single_row, 32) {
    run_linear(t, 1, rn_case_int(t, 1, t->small ? 5 : 70), rn_case_int(t, 1, 800));
}

RN_KERNEL_CASE(packed_product_of_many_rows_or_columns, 16) {
    if (t->round < 4)
        run_linear(t, rn_case_int(t, 97, t->small ? 100 : 320), t->small ? 3 : 70, 33);
    else
        run_linear(t, t->round & 4 ? 1 + t->round / 12 : 25, rn_case_int(t, 260, t->small ? 270 : 900),
                   t->small ? 3 : 40);
}

static RnWindowAxis draw_axis(RnCaseRun *t, bool is_used) {
    if (!is_used)
        return (RnWindowAxis){1, 1, 1, 1, 1, 0};
    return (RnWindowAxis){rn_case_int(t, 1, 5), rn_case_int(t, 1, 3),     rn_case_int(t, 1, 3),
                          rn_case_int(t, 1, 2), RN_CASE_PICK(t, 1, 1, 2), rn_case_int(t, -1, 2)};
}

static void run_convolution(RnCaseRun *t, RnPackedProduct call, RnMatrixForm form, RnDtype dtype) {
    const RnWindowAxis *axis = call.window.axis;
    call.rows = call.window.out->rows * axis[1].out_size * axis[2].out_size;
    run_product(t, call, form, dtype,
                call.window.in->rows * axis[1].in_size * axis[2].in_size * form.groups * form.channels);
}

RN_KERNEL_CASE(packed_convolution, 48) {
    const int64_t sequences = rn_case_int(t, 1, 3), dims = 1 + t->round / 4 % 3;
    RnPackedProduct call = {.window.in = rn_case_layout(t, sequences, 0, 16)};
    call.window.out = rn_case_layout(t, sequences, 0, 7);
    RnWindowAxis *axis = call.window.axis;
    for (int i = 0; i < 3; i++)
        axis[i] = draw_axis(t, i < dims);
    const RnMatrixForm form = {RN_CASE_PICK(t, 1, 1, 3), axis[0].taps * axis[1].taps * axis[2].taps,
                               rn_case_int(t, 1, 12), rn_case_int(t, 1, t->small ? 5 : 20), true};
    run_convolution(t, call, form, dtype_of_round(t));
}

RN_KERNEL_CASE(packed_convolution_to_a_single_row, 16) {
    RnPackedProduct call = {.window.in = rn_case_layout(t, 1, 1, 5)};
    call.window.out = rn_case_layout(t, 1, 1, 1);
    for (int i = 0; i < 3; i++)
        call.window.axis[i] = draw_axis(t, i == 0);
    const RnMatrixForm form = {RN_CASE_PICK(t, 1, 3), call.window.axis[0].taps, rn_case_int(t, 1, 150),
                               rn_case_int(t, 1, t->small ? 5 : 40), true};
    run_convolution(t, call, form, dtype_of_round(t));
}

/* The first rounds have several chunks of pairs, several tiles along the depth, and several runs of columns. */
RN_KERNEL_CASE(packed_convolution_in_pairs_of_rows, 24) {
    static const struct {
        int64_t taps, stride, dilation;
    } windows[] = {{3, 2, 1}, {2, 1, 1}, {3, 1, 1}, {8, 1, 1}, {4, 2, 3}, {5, 3, 1}, {3, 2, 2}, {6, 4, 2}};
    const bool is_long = t->round == 0 && !t->small, is_deep = t->round == 1, is_wide = t->round == 2 && !t->small;
    const bool is_flat = t->round < 16;
    const int64_t sequences = is_deep ? 1 : rn_case_int(t, 1, 3), longest = is_long               ? 230
                                                                            : t->small || is_deep ? 4
                                                                                                  : 13;
    RnPackedProduct call = {.window.in = rn_case_layout(t, sequences, 0, 2 * longest)};
    call.window.out = rn_case_layout(t, sequences, is_long ? 200 : 1, longest);
    RnWindowAxis *axis = call.window.axis;
    const size_t kind = (size_t)t->round % RN_COUNT(windows);
    axis[0] =
        (RnWindowAxis){1, 1, windows[kind].taps, windows[kind].stride, windows[kind].dilation, rn_case_int(t, -1, 3)};
    axis[1] = is_flat ? draw_axis(t, false) : (RnWindowAxis){3, 2, 2, 1, 1, rn_case_int(t, 0, 1)};
    axis[2] = draw_axis(t, false);
    const RnMatrixForm form = {t->round % 5 == 4 ? 2 : 1, axis[0].taps * axis[1].taps,
                               is_deep   ? 288
                               : is_flat ? 32
                                         : 16,
                               is_wide ? 280 : rn_case_int(t, 32, 50), true};
    run_convolution(t, call, form, RN_F32);
}
