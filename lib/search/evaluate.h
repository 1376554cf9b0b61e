/* The word errors of a real search with a network that is being trained. */
#pragma once

#include "data/dataset.h"
#include "nn/pass.h"

typedef struct RnEvaluator RnEvaluator;

/* The rate is errors / words. Counts of shards add up. */
typedef struct {
    int64_t errors, words;
} RnWordErrors;

/* Checks the config's `search` against the network, and opens the language model that it names. Without that key, the
 * losses say how to search. The parameters must be allocated. The network, the pass and the config are borrowed. */
RN_MUST_USE RnEvaluator *rn_evaluator_new(RnNetwork *network, RnPass *pass, const RnValue *config, RnError *err);
void rn_evaluator_free(RnEvaluator *evaluator); /* accepts NULL */

/* Decodes one epoch of the dataset with the current weights, and compares with its labels. Labels with no vocabulary
 * count as words. */
RN_MUST_USE bool rn_evaluator_run(RnEvaluator *evaluator, RnDataset *dataset, int64_t epoch, RnWordErrors *result,
                                  RnError *err);
