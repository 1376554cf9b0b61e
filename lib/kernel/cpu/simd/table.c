#include "kernel/cpu/simd.h"

#define RN_KERNEL(name, Arguments)                                                                                     \
    __attribute__((weak)) void RN_PER_ISA(name)(RnDevice * device, const Arguments *arguments);
#include "kernel/kernels.def"
#undef RN_KERNEL

const RnKernels RN_PER_ISA(kernels) = {
#define RN_KERNEL(name, Arguments) .name = RN_PER_ISA(name),
#include "kernel/kernels.def"
#undef RN_KERNEL
};
