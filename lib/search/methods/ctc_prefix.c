#include "search/methods/ctc_prefix.h"

#include "search/scorer.h"

static double frame_score(const RnCtcFrames *frames, int32_t frame, int32_t label) {
    return frames->scores[frame * frames->classes + label];
}

/* Of the paths through `frame` frames after which the label is a new one. */
static double entering(const RnCtcPrefix *prefix, int32_t frame, int32_t label) {
    if (frame >= prefix->end)
        return -INFINITY;
    const RnCtcPaths *paths = &prefix->paths[frame - prefix->begin];
    return label == prefix->last_label ? paths->blank : paths->total;
}

static RnCtcPrefix keep_plausible(RnCtcPrefix prefix, const RnCtcPaths *scratch, double best, RnArena *arena) {
    while (prefix.begin < prefix.end && scratch[prefix.begin].total < best - RN_CTC_PLAUSIBLE_RANGE)
        prefix.begin++;
    prefix.paths = rn_arena_copy(arena, scratch + prefix.begin, (size_t)(prefix.end - prefix.begin) * sizeof *scratch);
    return prefix;
}

RnCtcPrefix rn_ctc_prefix_empty(const RnCtcFrames *frames, RnCtcPaths *scratch, RnArena *arena) {
    RnCtcPrefix empty = {.last_label = -1};
    for (double blanks = 0; empty.end <= frames->count && blanks >= -RN_CTC_PLAUSIBLE_RANGE; empty.end++) {
        scratch[empty.end] = (RnCtcPaths){blanks, blanks};
        if (empty.end < frames->count)
            blanks += frame_score(frames, empty.end, frames->blank);
    }
    return keep_plausible(empty, scratch, 0, arena);
}

RnCtcPrefix rn_ctc_prefix_extend(const RnCtcFrames *frames, const RnCtcPrefix *prefix, int32_t label,
                                 RnCtcPaths *scratch, RnArena *arena) {
    double in_label = -INFINITY, total = -INFINITY, best = -INFINITY;
    int32_t frame = prefix->begin;
    for (; frame < frames->count && (frame < prefix->end || total > best - RN_CTC_PLAUSIBLE_RANGE); frame++) {
        const double blank = total + frame_score(frames, frame, frames->blank);
        in_label = rn_log_add(in_label, entering(prefix, frame, label)) + frame_score(frames, frame, label);
        total = rn_log_add(in_label, blank);
        best = fmax(best, total);
        scratch[frame + 1] = (RnCtcPaths){total, blank};
    }
    const RnCtcPrefix longer = {label, prefix->begin + 1, frame + 1, NULL, rn_ctc_prefix_peek(frames, prefix, label)};
    return keep_plausible(longer, scratch, best, arena);
}

double rn_ctc_prefix_peek(const RnCtcFrames *frames, const RnCtcPrefix *prefix, int32_t label) {
    const int32_t end = RN_MIN(prefix->end, frames->count);
    double best = -INFINITY, sum = 0;
    for (int32_t frame = prefix->begin; frame < end; frame++)
        best = fmax(best, entering(prefix, frame, label) + frame_score(frames, frame, label));
    for (int32_t frame = prefix->begin; frame < end && best > -INFINITY; frame++)
        sum += expf((float)(entering(prefix, frame, label) + frame_score(frames, frame, label) - best));
    return best + log(sum);
}

double rn_ctc_prefix_end(const RnCtcFrames *frames, const RnCtcPrefix *prefix) {
    return prefix->end > frames->count ? prefix->paths[frames->count - prefix->begin].total : -INFINITY;
}
