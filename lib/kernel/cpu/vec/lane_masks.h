/* The part of vec.h that is common to instruction sets whose masks are vectors of 0 and -1. */
#pragma once

typedef RnSigned RnMask;

RN_INLINE RnMask rn_vec_less(RnVec a, RnVec b) {
    return a < b;
}

RN_INLINE RnMask rn_vec_less_equal(RnVec a, RnVec b) {
    return a <= b;
}

RN_INLINE RnMask rn_vec_equal(RnVec a, RnVec b) {
    return a == b;
}

RN_INLINE RnMask rn_bits_less(RnBits a, RnBits b) {
    return a < b;
}

/* In two steps, since 2^n itself may be out of range. Adding 1.5 * 2^23 leaves n in the low bits. */
RN_INLINE RnVec rn_vec_ldexp(RnVec a, RnVec n) {
    const RnBits exponents = (RnBits)(n + 0x1.8p23f) - 0x4b400000u + 2 * 127, half = exponents >> 1;
    return a * (RnVec)(half << 23) * (RnVec)((exponents - half) << 23);
}
