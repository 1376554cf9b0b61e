/* Log-probabilities from logits on the host that have digests (kernel/packed.h). It reads few of the logits. */
#pragma once

#include "kernel/packed.h"

typedef struct {
    const float *logits;
    const RnDigest *digests;
    int64_t classes;
    const float *offsets; /* optional: added to the log-probabilities */
    float largest_offset;
    float largest, log_sum; /* the latter is NaN if a logit is NaN or +infinity, or none is finite */
} RnDigestedRow;
RnDigestedRow rn_digested_row(const RnTensor *logits, int64_t row, const float *offsets, float largest_offset);

static inline float rn_digested_score(const RnDigestedRow *row, int64_t label) {
    const float score = row->logits[label] - row->largest - row->log_sum;
    return row->offsets ? score + row->offsets[label] : score;
}

/* The `count` highest scores, in falling order, and of equal ones the first first. There are so many classes. */
void rn_digested_best(const RnDigestedRow *row, int64_t count, int32_t *labels, float *scores);
