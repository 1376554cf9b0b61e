/* For the files in simd/, each of which is compiled once for each instruction set. Each row of kernels.def has an
 * RN_PER_ISA(NAME), and whatever else such a file exports must be named that way too. */
#pragma once

#include "kernel/cpu/parallel.h"
#include "kernel/cpu/vec_activation.h"

#define RN_JOIN_ISA(isa, name) rn_##isa##_##name
#define RN_EXPAND_ISA(isa, name) RN_JOIN_ISA(isa, name)
#define RN_PER_ISA(name) RN_EXPAND_ISA(RN_ISA, name)

#define RN_KERNEL(name, Arguments) void RN_PER_ISA(name)(RnDevice * device, const Arguments *arguments);
#include "kernel/kernels.def"
#undef RN_KERNEL

/* Stores or adds the first `count` lanes at an index of the target, whose data must not be NULL. */
RN_INLINE void rn_vec_put(RnTarget target, int64_t index, RnVec value, int64_t count) {
    float *to = target.data + index;
    rn_vec_store_part(to, target.add ? rn_vec_load_part(to, count) + value : value, count);
}
