/* Saves a convolution up to a quarter of its products where its windows overlap in time: Winograd's F(2, 2).
 *
 * Cut the window and the weights into a head, a middle and a tail, such that one row's tail is a later row's head.
 * With that shared input s, the pair of rows needs only one product for it:
 *
 *     first  = s (W_head + W_tail) + (head - s) W_head + middle W_middle
 *     second = s (W_head + W_tail) + (tail - s) W_tail + middle W_middle
 *
 * Each row still reads only its own window, and no channel is added to another, so an outlier costs only the rows that
 * see it any precision. Rows are paired from the start of their sequence, so the other sequences do not matter. */
#pragma once

#include "kernel/packed.h"

typedef struct {
    int64_t head, tail_start; /* along the depth, in whole blocks. The tail is as long as the head. */
    int64_t distance;         /* between the rows of a pair */
    int64_t pairs;            /* 0 if the product gains too little */
} RnOverlap;
RnOverlap rn_overlap_of(const RnPackedProduct *call);

typedef struct {
    int64_t first;
    bool has_second; /* the sequence may end before it */
} RnRowPair;
void rn_overlap_list(const RnPackedProduct *call, const RnOverlap *overlap, int64_t skipped, int64_t count,
                     RnRowPair *pairs);
