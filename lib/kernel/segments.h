/* For back ends: where runs of rows start, and which run a row is in. */
#pragma once

#include "kernel/reduction.h"

static inline int64_t rn_reduce_segments(const RnReduce *a) {
    return a->layout ? a->layout->count : a->segments;
}

static inline int64_t rn_reduce_start(const RnReduce *a, int64_t segment) {
    return a->layout ? a->layout->offsets[segment] : segment * a->length;
}

/* The sequence that holds `row`, which is below offsets[count]. */
RN_ANY_DEVICE int64_t rn_sequence_of_row(const int32_t *offsets, int64_t count, int64_t row) {
    int64_t low = 0, high = count;
    while (high - low > 1) {
        const int64_t middle = (low + high) / 2;
        if (offsets[middle] <= row)
            low = middle;
        else
            high = middle;
    }
    return low;
}
