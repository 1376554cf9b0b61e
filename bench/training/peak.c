/* Prints how many GFLOP/s one core reaches when it does nothing but multiply and add floats. */
#include <stdio.h>

#include "base/log.h"
#include "kernel/cpu/vec.h"

enum { SUMS = 12, STEPS = 1 << 24, TRIES = 8 };

static volatile float unknown = 0.5f;

static double time_one_try(void) {
    RnVec sums[SUMS];
    const RnVec factor = rn_vec_splat(unknown);
    for (int i = 0; i < SUMS; i++)
        sums[i] = rn_vec_splat(unknown);
    const double start = rn_seconds();
    for (int step = 0; step < STEPS; step++) {
        RN_UNROLL
        for (int i = 0; i < SUMS; i++)
            sums[i] = rn_vec_fma(sums[i], factor, factor);
    }
    RnVec total = rn_vec_zero();
    RN_UNROLL
    for (int i = 0; i < SUMS; i++)
        total += sums[i];
    unknown = rn_vec_sum(total) / (2 * SUMS * RN_LANES);
    return rn_seconds() - start;
}

int main(void) {
    double best = time_one_try();
    for (int i = 1; i < TRIES; i++) {
        const double seconds = time_one_try();
        best = RN_MIN(best, seconds);
    }
    printf("%.1f\n", 2e-9 * RN_LANES * SUMS * STEPS / best);
    return 0;
}
