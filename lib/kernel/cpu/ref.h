/* For the files in ref/: scalar kernels, written to be plainly right. Each row of kernels.def has an rn_ref_NAME. */
#pragma once

#include "kernel/device.h"

#define RN_KERNEL(name, Arguments) void rn_ref_##name(RnDevice *device, const Arguments *arguments);
#include "kernel/kernels.def"
#undef RN_KERNEL

/* op(x). `slope`, unless it is NULL, receives the derivative at x. */
double rn_ref_apply(RnUnaryOp op, double x, double *slope);

/* Stores or adds one element. The target's data must not be NULL. */
static inline void rn_ref_put(RnTarget target, int64_t index, double value) {
    target.data[index] = (float)(target.add ? target.data[index] + value : value);
}

/* Applies a product's epilogue to the sum for one element of y[., columns], and stores it. */
void rn_ref_finish(const RnEpilogue *e, RnTarget y, int64_t stride, int64_t columns, int64_t row, int64_t column,
                   double sum);
