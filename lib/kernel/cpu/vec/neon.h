/* The NEON part of vec.h. */
#pragma once

#include <arm_neon.h>

#include "kernel/cpu/vec/four_lanes.h"

#define RN_REGISTERS 32

RN_INLINE RnVec rn_vec_fma(RnVec a, RnVec b, RnVec c) {
    return vfmaq_f32(c, a, b);
}

RN_INLINE RnVec rn_vec_min(RnVec a, RnVec b) {
    return vminq_f32(a, b);
}

RN_INLINE RnVec rn_vec_max(RnVec a, RnVec b) {
    return vmaxq_f32(a, b);
}

RN_INLINE RnVec rn_vec_sqrt(RnVec a) {
    return vsqrtq_f32(a);
}
