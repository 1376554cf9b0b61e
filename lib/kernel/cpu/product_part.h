/* A matrix product of any size on the calling thread, for the files in simd/. */
#pragma once

#include "kernel/cpu/product.h"

/* y[m, n] (+)= a[m, k] b[k, n], with k above 0. */
typedef struct {
    int64_t m, n, k;
    RnMatrix a, b;
    RnTarget y;
    int64_t y_stride;

    RnLastStep finish;  /* if it has an epilogue, it takes the result; then y only keeps sums along the way */
    float *column_sums; /* optional: [n] += the sum of b's rows */
    bool bfloat16;
} RnProductPart;

/* How many floats of scratch memory are enough for this part and for any smaller one: whole cache lines. */
size_t RN_PER_ISA(product_scratch)(const RnProductPart *part);
/* Whether a part with an epilogue uses its y at all. */
bool RN_PER_ISA(product_keeps_sums)(const RnProductPart *part);
void RN_PER_ISA(multiply_part)(const RnProductPart *part, float *scratch);
