#include "search/digested.h"

#include <math.h>

RnDigestedRow rn_digested_row(const RnTensor *logits, int64_t row, const float *offsets, float largest_offset) {
    const int64_t classes = rn_tensor_width(logits), count = rn_digest_count(classes);
    const RnDigest *digests = logits->digests + row * count;
    float largest = digests[0].largest;
    for (int64_t i = 1; i < count; i++)
        largest = RN_MAX(largest, digests[i].largest);
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += digests[i].sum * expf(digests[i].largest - largest);
    const float *own = (const float *)logits->data + row * classes;
    return (RnDigestedRow){own, digests, classes, offsets, largest_offset, largest, sum > 0 ? (float)log(sum) : NAN};
}

static void insert(int32_t label, float score, int64_t last, int32_t *labels, float *scores) {
    int64_t place = last;
    for (; place > 0 && score > scores[place - 1]; place--) {
        labels[place] = labels[place - 1];
        scores[place] = scores[place - 1];
    }
    labels[place] = label;
    scores[place] = score;
}

void rn_digested_best(const RnDigestedRow *row, int64_t count, int32_t *labels, float *scores) {
    int64_t found = 0;
    for (int64_t first = 0; first < row->classes; first += RN_DIGEST_COLUMNS) {
        const float bound = row->digests[first / RN_DIGEST_COLUMNS].largest - row->largest - row->log_sum;
        if (found == count && bound + row->largest_offset <= scores[count - 1])
            continue;
        for (int64_t label = first; label < RN_MIN(first + RN_DIGEST_COLUMNS, row->classes); label++) {
            const float score = rn_digested_score(row, label);
            if (found < count)
                insert((int32_t)label, score, found++, labels, scores);
            else if (score > scores[count - 1])
                insert((int32_t)label, score, count - 1, labels, scores);
        }
    }
}
