/* Alignment-length synchronous beam search for a transducer (Saon et al., 2020). In each step every hypothesis takes
 * a blank or a label, so it is at the frame `step - length`, and one call of the joint serves the whole batch. */
#include "search/methods/methods.h"

static void expand(RnSearch *search, size_t place, int32_t frame, const RnScores *scores, int64_t row) {
    RnBeam *beam = &search->beam;
    const RnBeamEntry *entry = &beam->live.items[place];
    const double after_blank = entry->score + scores->column[row];
    if (frame + 1 == rn_stepper_frames(search->stepper, entry->sequence))
        rn_beam_end(beam, place, after_blank);
    else
        rn_beam_stay(beam, place, after_blank, -INFINITY);
    if (entry->length >= rn_search_length_limit(search, entry->sequence))
        return;
    for (int64_t i = row * scores->best; i < (row + 1) * scores->best; i++)
        if (rn_search_emits(search, scores->best_labels[i]))
            rn_beam_extend(beam, place, scores->best_labels[i], entry->score + scores->best_scores[i]);
}

static bool has_frames(const RnSearch *search, const RnBeamEntry *entry) {
    return rn_stepper_frames(search->stepper, entry->sequence) > 0;
}

static bool take_step(RnSearch *search, int32_t step, int32_t *states, int32_t *frames, RnError *err) {
    RnBeam *beam = &search->beam;
    RnTensor *logits;
    if (!rn_beam_step(beam, search->stepper, search->labels.begin, &logits, err))
        return false;
    int64_t rows = 0;
    for (const RnBeamEntry *entry = beam->live.items; entry < beam->live.items + beam->live.count; entry++) {
        states[rows] = entry->state;
        frames[rows] = step - entry->length;
        rows += has_frames(search, entry);
    }
    const RnScoreRequest request = {.best = rn_search_candidates(search), .column = &search->head.blank};
    RnScores scores = {0};
    if (rows > 0 && (!(logits = rn_stepper_join(search->stepper, states, frames, rows, err)) ||
                     !rn_scorer_read(&search->label_scorer, logits, request, &scores, err)))
        return false;
    for (size_t place = 0, row = 0; place < beam->live.count; place++) {
        if (has_frames(search, &beam->live.items[place])) {
            expand(search, place, frames[row], &scores, (int64_t)row);
            row++;
        } else {
            rn_beam_end(beam, place, 0);
        }
    }
    return rn_beam_advance(beam, err);
}

bool rn_search_transducer(RnSearch *search, RnError *err) {
    const size_t most = search->count * (size_t)search->beam.settings.width;
    int32_t *states = rn_arena_alloc(&search->arena, most, sizeof *states);
    int32_t *frames = rn_arena_alloc(&search->arena, most, sizeof *frames);
    if (!rn_stepper_begin(search->stepper, err) || !rn_beam_begin(&search->beam, search->count, err))
        return false;
    for (int32_t step = 0; search->beam.live.count > 0; step++)
        if (!take_step(search, step, states, frames, err))
            return false;
    rn_search_take_beam_results(search);
    return true;
}
