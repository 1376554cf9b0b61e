/* From logits on a device to as few log-probabilities on the host as a search needs. */
#pragma once

#include <math.h>

#include "kernel/device.h"

static inline double rn_log_add(double a, double b) {
    const double high = fmax(a, b), low = fmin(a, b);
    return low == -INFINITY ? high : high + log1p(exp(low - high));
}

/* Zeroed but for the device, it is ready. */
typedef struct {
    RnDevice *device;
    float *offsets; /* on the device, or NULL: added to each row of log-probabilities */
    int64_t offset_count;
    float largest_offset;
    bool renormalise; /* after the offsets */
    char *scratch;
    size_t scratch_size;
    RnArena host;
} RnScorer;

/* Adds to any offsets that it has. */
RN_MUST_USE bool rn_scorer_add_offsets(RnScorer *scorer, const float *offsets, int64_t count, RnError *err);
void rn_scorer_free(RnScorer *scorer);

typedef struct {
    int64_t best;          /* how many of each row's likeliest labels; there may be fewer classes */
    const int32_t *column; /* or NULL: one label whose score is wanted in every row */
    bool all;
    const int32_t *picks; /* or NULL: for each row, one more label whose score is wanted */
    int64_t durations;    /* so many of the last channels are no classes, but a distribution of their own */
} RnScoreRequest;

typedef struct {
    int64_t rows, classes, best;
    int32_t *best_labels; /* [rows, best], likeliest first */
    float *best_scores;
    float *column;    /* [rows] */
    float *all;       /* [rows, classes] */
    float *picked;    /* [rows] */
    float *durations; /* [rows, durations] */
} RnScores;

/* The scores are valid until the scorer's next call. Logits that are not finite are an error. */
RN_MUST_USE bool rn_scorer_read(RnScorer *scorer, const RnTensor *logits, RnScoreRequest request, RnScores *scores,
                                RnError *err);
/* The log-probability of labels[r] in each row r, without the offsets. Valid as long. */
RN_MUST_USE const float *rn_scorer_pick(RnScorer *scorer, const RnTensor *logits, const int32_t *labels, RnError *err);
