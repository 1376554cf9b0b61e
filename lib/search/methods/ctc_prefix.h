/* The probability under CTC that the output begins with some labels, for the joint search (Watanabe et al., 2017).
 * Only the frames where a prefix may plausibly end are kept, so a step's cost does not grow with the recording. */
#pragma once

#include "base/arena.h"

enum { RN_CTC_PLAUSIBLE_RANGE = 80 }; /* paths this far below a prefix's best, in nats, are dropped */

typedef struct {
    const float *scores; /* [count, classes], normalised log-probabilities */
    int64_t classes;
    int32_t count, blank;
} RnCtcFrames;

/* The paths through some frames that spell exactly the prefix: all of them, and those that end in a blank. */
typedef struct {
    double total, blank;
} RnCtcPaths;

typedef struct {
    int32_t last_label;      /* -1 in the empty prefix */
    int32_t begin, end;      /* the numbers of frames that `paths` covers */
    const RnCtcPaths *paths; /* [end - begin] */
    double score;
} RnCtcPrefix;

/* Both make a prefix in the arena, and need scratch for frames->count + 1 items. */
RnCtcPrefix rn_ctc_prefix_empty(const RnCtcFrames *frames, RnCtcPaths *scratch, RnArena *arena);
RnCtcPrefix rn_ctc_prefix_extend(const RnCtcFrames *frames, const RnCtcPrefix *prefix, int32_t label,
                                 RnCtcPaths *scratch, RnArena *arena);
/* The score that the extension would have, and that of the prefix as the whole output. */
double rn_ctc_prefix_peek(const RnCtcFrames *frames, const RnCtcPrefix *prefix, int32_t label);
double rn_ctc_prefix_end(const RnCtcFrames *frames, const RnCtcPrefix *prefix);
