#include "kernel/cpu/ref.h"

#define RN_KERNEL(name, Arguments)                                                                                     \
    __attribute__((weak)) void rn_ref_##name(RnDevice *device, const Arguments *arguments);
#include "kernel/kernels.def"
#undef RN_KERNEL

const RnKernels rn_ref_kernels = {
#define RN_KERNEL(name, Arguments) .name = rn_ref_##name,
#include "kernel/kernels.def"
#undef RN_KERNEL
};
