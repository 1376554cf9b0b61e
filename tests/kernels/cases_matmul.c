#include <math.h>
#include <string.h>

#include "kernels/harness.h"

/* In bfloat16 the operands are drawn already rounded, so that only the order of the sums may differ. */
static const float *draw_operand(RnCaseRun *t, int64_t count, float largest) {
    float *host = rn_case_host_floats(t, count, -largest, largest);
    for (int64_t i = 0; t->precision != RN_PRECISION_FLOAT32 && i < count; i++) {
        uint32_t bits;
        memcpy(&bits, &host[i], sizeof bits);
        bits &= 0xffff0000u;
        memcpy(&host[i], &bits, sizeof bits);
    }
    return rn_case_input_from(t, host, count);
}

/* The last row ends where the buffer does. */
static int64_t extent(int64_t rows, int64_t columns, int64_t stride) {
    return rows > 0 ? (rows - 1) * stride + columns : 0;
}

static RnMatrix draw_matrix(RnCaseRun *t, int64_t rows, int64_t columns, bool transposed, float largest) {
    const int64_t lines = transposed ? columns : rows, length = transposed ? rows : columns;
    const int64_t stride = length + RN_CASE_PICK(t, 0, 0, 3);
    return (RnMatrix){draw_operand(t, extent(lines, length, stride), largest), stride, transposed};
}

static int64_t result_size(const RnMatmul *p) {
    return extent(p->m, p->n, p->y_stride);
}

/* The low bits of the round choose the layouts. Products come out at about 1, whatever k is. */
static RnMatmul draw_product(RnCaseRun *t, int64_t m, int64_t n, int64_t k) {
    RnMatmul p = {.m = m, .n = n, .k = k, .y_stride = n + RN_CASE_PICK(t, 0, 0, 5)};
    p.a = draw_matrix(t, m, k, t->round & 1, 3 / sqrtf((float)k + 1));
    p.b = draw_matrix(t, k, n, t->round & 2, 1);
    p.y = rn_case_target(t, "y", result_size(&p));
    if (!p.b.transposed && rn_case_flip(t)) {
        const RnTolerance usual = t->tolerance;
        t->tolerance.absolute *= sqrt((double)k + 1);
        p.b_column_sums = rn_case_inout(t, "b_column_sums", n);
        t->tolerance = usual;
    }
    rn_case_note(t, "m %ld, n %ld, k %ld", (long)m, (long)n, (long)k);
    return p;
}

/* Slopes are only asked of smooth activations: at a kink, rounding would decide. */
static void draw_epilogue(RnCaseRun *t, RnMatmul *p) {
    RnEpilogue *e = &p->epilogue;
    t->tolerance.absolute = 1e-4;
    e->bias = rn_case_flip(t) ? rn_case_input(t, p->n) : NULL;
    e->activation = (RnUnaryOp)RN_CASE_PICK(t, RN_IDENTITY, RN_RELU, RN_SWISH, RN_GELU, RN_TANH, RN_SIGMOID);
    e->dropout = rn_case_dropout(t);
    e->scale = rn_case_flip(t) ? 0.5f : 0;
    e->factor = rn_case_flip(t) ? rn_case_input(t, result_size(p)) : NULL;
    e->residual = rn_case_flip(t) ? rn_case_input(t, result_size(p)) : NULL;
    e->slope = e->activation != RN_RELU && rn_case_flip(t) ? rn_case_output(t, "slope", result_size(p)) : NULL;
}

static void run_product(RnCaseRun *t, int64_t m, int64_t n, int64_t k) {
    RnMatmul p = draw_product(t, m, n, k);
    if (t->round & 4)
        draw_epilogue(t, &p);
    RN_CASE_RUN(t, matmul, &p);
}

RN_KERNEL_CASE(matmul_of_every_tile_shape, 280) {
    run_product(t, rn_case_int(t, 1, 14), 1 + t->round / 4, rn_case_int(t, 1, 35));
}

RN_KERNEL_CASE(matmul_with_an_empty_size, 24) {
    const int empty = t->round / 8;
    run_product(t, empty == 0 ? 0 : 5, empty == 1 ? 0 : 19, empty == 2 ? 0 : 3);
}

RN_KERNEL_CASE(matmul_of_many_rows, 16) {
    run_product(t, rn_case_int(t, 49, t->small ? 60 : 200), rn_case_int(t, 16, t->small ? 20 : 140),
                rn_case_int(t, 16, 70));
}

RN_KERNEL_CASE(matmul_of_long_sums, 24) {
    run_product(t, rn_case_int(t, 1, t->small ? 3 : 52), rn_case_int(t, 15, 20), rn_case_int(t, 500, 2200));
}

RN_KERNEL_CASE(matmul_of_many_columns, 16) {
    const int64_t m = t->round & 8 ? rn_case_int(t, 1, 3) : 17;
    if (t->round < 4 && !t->small)
        run_product(t, m, rn_case_int(t, 600, 700), 510);
    else
        run_product(t, m, rn_case_int(t, 2049, 4200), t->small ? 2 : 17);
}

RN_KERNEL_CASE(matmul_may_add_its_residual_in_place, 8) {
    RnMatmul p = draw_product(t, 17, 18, t->round & 4 ? 1100 : 20);
    p.y = (RnTarget){rn_case_inout(t, "y and residual", result_size(&p)), false};
    p.epilogue.residual = p.y.data;
    RN_CASE_RUN(t, matmul, &p);
}
