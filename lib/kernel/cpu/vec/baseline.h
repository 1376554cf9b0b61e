/* The part of vec.h for any other CPU, in the compiler's own vector operations. */
#pragma once

#include "kernel/cpu/vec/four_lanes.h"

#define RN_REGISTERS 16

RN_INLINE RnVec rn_vec_fma(RnVec a, RnVec b, RnVec c) {
    return a * b + c;
}

RN_INLINE RnVec rn_vec_min(RnVec a, RnVec b) {
    return rn_vec_select(a < b, a, b);
}

RN_INLINE RnVec rn_vec_max(RnVec a, RnVec b) {
    return rn_vec_select(a > b, a, b);
}

RN_INLINE RnVec rn_vec_sqrt(RnVec a) {
    return (RnVec){sqrtf(a[0]), sqrtf(a[1]), sqrtf(a[2]), sqrtf(a[3])};
}
