/* Stands in for NVIDIA's header of this name. */
#pragma once

#ifdef __cplusplus /* cuBLAS includes it from C too, where it is empty */
#include "cuda_runtime.h"

class __nv_bfloat16 {
    uint16_t bits;

  public:
    __nv_bfloat16() = default;

    /* To the nearest, ties to even. */
    explicit __nv_bfloat16(float x) {
        const uint32_t whole = __float_as_uint(x);
        bits = isnan(x) ? 0x7fff : (whole + 0x7fff + (whole >> 16 & 1)) >> 16;
    }

    explicit operator float() const {
        return __builtin_bit_cast(float, (uint32_t)bits << 16);
    }
};
#endif
