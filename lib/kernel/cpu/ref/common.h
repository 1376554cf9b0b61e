/* What the references of several subjects share. */
#pragma once

#include "kernel/cpu/ref.h"
#include "kernel/segments.h"

static inline void rn_ref_put_if_wanted(RnTarget target, int64_t index, double value) {
    if (target.data)
        rn_ref_put(target, index, value);
}

double rn_ref_log_sum_exp(const float *x, int64_t count);
/* The index that follows `previous` in top_k's order; -1 asks for the first. */
int64_t rn_ref_next_largest(const float *x, int64_t count, int64_t previous);
