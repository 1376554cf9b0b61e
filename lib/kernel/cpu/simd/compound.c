/* The kernels that save a GPU a pass. Here they are other kernels, one after the other. */
#include "kernel/cpu/simd.h"

void RN_PER_ISA(matmul_and_norm)(RnDevice *device, const RnMatmulAndNorm *a) {
    device->kernels.matmul(device, &a->product);
    device->kernels.layer_norm(device, &a->norm);
}

void RN_PER_ISA(epilogue_backward)(RnDevice *device, const RnEpilogueGradient *a) {
    const RnTarget dp = {a->dp, false};
    if (a->dp && a->slope) {
        const RnOperand dy = {a->dy, a->columns, 1, 0}, slope = {a->slope, a->columns, 1, 0};
        RN_PER_ISA(binary)(device, &(RnBinary){RN_MULTIPLY, a->rows, a->columns, dy, slope, .y = dp});
    } else if (a->dp) {
        const RnUnary scaling = {RN_IDENTITY, a->rows,  a->columns, a->dy,
                                 a->dropout,  a->scale, .y = dp,    .dtype = a->dtype};
        RN_PER_ISA(unary)(device, &scaling);
    }
    const RnReduce sum = {.op = RN_REDUCE_SUM,
                          .segments = 1,
                          .length = a->rows,
                          .columns = a->columns,
                          .x = a->dp ? a->dp : a->dy,
                          .y = {a->dbias, true}};
    if (a->dbias)
        RN_PER_ISA(reduce)(device, &sum);
}
