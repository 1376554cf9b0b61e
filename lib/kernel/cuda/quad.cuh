/* Four neighbours in a row, moved as one 16-byte access wherever their address allows it. */
#pragma once

#include "kernel/cuda/launch.cuh"

struct RnQuad {
    float lane[4];
};

#define RN_FOR_LANES(i) _Pragma("unroll") for (int i = 0; (i) < 4; (i)++)

RN_DEVICE RnQuad operator+(RnQuad a, RnQuad b) {
    RN_FOR_LANES (i)
        a.lane[i] += b.lane[i];
    return a;
}

RN_DEVICE RnQuad operator*(RnQuad a, RnQuad b) {
    RN_FOR_LANES (i)
        a.lane[i] *= b.lane[i];
    return a;
}

RN_DEVICE RnQuad rn_quad_splat(float value) {
    return {{value, value, value, value}};
}

/* `left` is how many elements the row has from here on. Lanes past them are 0. */
RN_DEVICE RnQuad rn_quad_load(const float *from, int64_t left) {
    if (left >= 4 && (uintptr_t)from % 16 == 0) {
        const float4 whole = *(const float4 *)from;
        return {{whole.x, whole.y, whole.z, whole.w}};
    }
    RnQuad x;
    RN_FOR_LANES (i)
        x.lane[i] = i < left ? from[i] : 0.0f;
    return x;
}

/* For an optional array. */
RN_DEVICE RnQuad rn_quad_load_or(const float *array, int64_t at, int64_t left, float absent) {
    return array ? rn_quad_load(array + at, left) : rn_quad_splat(absent);
}

/* Does nothing if the target is not wanted. */
RN_DEVICE void rn_quad_put(RnTarget target, int64_t at, RnQuad x, int64_t left) {
    if (!target.data)
        return;
    float *to = target.data + at;
    if (target.add) {
        const RnQuad before = rn_quad_load(to, left);
        RN_FOR_LANES (i)
            x.lane[i] += before.lane[i];
    }
    if (left >= 4 && (uintptr_t)to % 16 == 0) {
        *(float4 *)to = float4{x.lane[0], x.lane[1], x.lane[2], x.lane[3]};
        return;
    }
    RN_FOR_LANES (i)
        if (i < left)
            to[i] = x.lane[i];
}
