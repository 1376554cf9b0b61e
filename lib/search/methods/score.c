/* A decoder's log-probability of the labels that the records have, from one full pass. */
#include "search/methods/methods.h"

bool rn_search_score(RnSearch *search, RnError *err) {
    const RnTensor *logits = rn_pass_output(search->pass, search->head.node, err);
    if (!logits)
        return false;
    const int32_t *offsets = logits->layout->offsets;
    int32_t *targets = rn_arena_alloc(&search->arena, (size_t)logits->rows, sizeof *targets);
    for (size_t i = 0; i < search->count; i++) {
        const RnHypothesis *reference = search->results[i].hypotheses;
        for (int64_t at = 0; at <= reference->length; at++)
            targets[offsets[i] + at] = at < reference->length ? reference->labels[at] : search->labels.end;
    }
    const float *scores = rn_scorer_pick(&search->label_scorer, logits, targets, err);
    for (size_t i = 0; scores && i < search->count; i++) {
        RnHypothesis reference = search->results[i].hypotheses[0];
        for (int32_t row = offsets[i]; row < offsets[i + 1]; row++)
            reference.score += scores[row];
        rn_search_set_result(search, i, reference);
    }
    return scores != NULL;
}
