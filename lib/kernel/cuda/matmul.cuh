/* The parts of a matrix product that other kernels use too. */
#pragma once

#include "kernel/cuda/launch.cuh"

/* Rounds to the nearest, ties to even. The first goes to the low half. */
RN_DEVICE uint32_t rn_bfloat16_pair(float first, float second) {
    const auto round = [](float x) {
        const uint32_t bits = __float_as_uint(x);
        return x != x ? 0x7fffu : (bits + 0x7fffu + (bits >> 16 & 1)) >> 16;
    };
    return round(first) | round(second) << 16;
}

/* Finishes a product whose plain result is at hand; NULL stands for zeros. The operands are not read. */
void rn_apply_epilogue(RnDevice *device, const RnMatmul *arguments, const float *product, int64_t stride);
