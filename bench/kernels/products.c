#include <stdio.h>

#include "bench.h"

typedef enum { FORWARD, FUSED, INPUT_GRADIENT, WEIGHT_GRADIENT, TIED } Form;
static const char *const form_names[] = {"x W", "x W, fused", "dy W^T", "x^T dy", "x E^T"};

/* A linear layer. */
typedef struct {
    int64_t rows, in, out;
    Form form;
} Shape;

static void run(Bench *bench, RnDevice *device, const void *shape) {
    const Shape s = *(const Shape *)shape;
    float *x = bench_operand(bench, s.rows * s.in), *w = bench_operand(bench, s.in * s.out);
    float *y = bench_operand(bench, s.rows * s.out), *bias = bench_operand(bench, s.out);
    RnMatmul p = {s.rows, s.out, s.in, {x, s.in, false}, {w, s.out, false}, .y = {y, false}, .y_stride = s.out};
    if (s.form == FUSED)
        p.epilogue =
            (RnEpilogue){bias, RN_SWISH, {1u << 29, 8.0f / 7, 1, false}, .slope = bench_operand(bench, s.rows * s.out)};
    else if (s.form == TIED)
        p.b = (RnMatrix){w, s.in, true};
    else if (s.form == INPUT_GRADIENT)
        p = (RnMatmul){s.rows, s.in, s.out, {y, s.out, false}, {w, s.out, true}, .y = {x, false}, .y_stride = s.in};
    else if (s.form == WEIGHT_GRADIENT)
        p = (RnMatmul){s.in,
                       s.out,
                       s.rows,
                       {x, s.in, true},
                       {y, s.out, false},
                       .y = {w, true},
                       .y_stride = s.out,
                       .b_column_sums = bias};
    device->kernels.matmul(device, &p);
}

static void measure(Bench *bench, const int64_t size[3], Form form) {
    const Shape s = {size[0], size[1], size[2], form};
    char name[64];
    snprintf(name, sizeof name, "%ld rows, %ld to %ld: %s", (long)s.rows, (long)s.in, (long)s.out, form_names[form]);
    bench_row(bench, name, 2.0 * (double)(s.rows * s.in * s.out), bench->device_count, run, &s);
}

void bench_products(Bench *bench) {
    static const int64_t training[][3] = {{2300, 256, 1024}, {2300, 1024, 256}, {2300, 256, 256},  {2300, 256, 501},
                                          {1700, 384, 2048}, {1700, 384, 8000}, {3000, 512, 1024}, {9000, 40, 1024}};
    for (size_t i = 0; i < RN_COUNT(training); i++) {
        measure(bench, training[i], FORWARD);
        if (i == 0)
            measure(bench, training[i], FUSED);
        measure(bench, training[i], INPUT_GRADIENT);
        measure(bench, training[i], WEIGHT_GRADIENT);
    }
    static const int64_t search[][3] = {{1, 384, 8000},  {12, 384, 8000}, {100, 384, 8000},
                                        {1, 512, 2048},  {4, 512, 2048},  {12, 512, 2048},
                                        {32, 512, 2048}, {12, 256, 256},  {8, 16, 16}};
    for (size_t i = 0; i < RN_COUNT(search); i++) {
        measure(bench, search[i], FORWARD);
        measure(bench, search[i], TIED);
    }
}
