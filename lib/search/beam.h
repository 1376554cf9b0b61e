/* The beam that all searches share, over a whole batch.
 *
 * In each step a search offers what may become of the live entries, and rn_beam_advance() keeps each sequence's best.
 * Hypotheses are nodes of a trie, so a step costs the same however long they are, and two ways to the same labels
 * meet in one entry. Entries that have ended keep their places, and a sequence is done when none is left for others. */
#pragma once

#include "nn/stepper.h"
#include "search/lm/lm.h"
#include "search/pair_map.h"
#include "search/result.h"

typedef struct {
    int32_t sequence;
    int32_t prefix, length; /* its node and its number of labels */
    int32_t last_label;     /* -1 in the empty hypothesis */
    int32_t origin;         /* its place in the step before */
    bool grew, ended;       /* in the step before */
    int32_t state;          /* the stepper's */
    RnLmState lm_state;
    double score;       /* the model's */
    double blank_score; /* of CTC: the part of the score whose paths end in a blank */
    double fusion;      /* the language model's scaled score, and the bonuses */
    double rank;
} RnBeamEntry;
typedef RN_LIST(RnBeamEntry) RnBeamEntries;

typedef struct {
    int64_t width;
    double exponent;      /* of the length normalisation */
    bool normalise_early; /* in pruning too, not only at the end */
    RnLm *lm;             /* or NULL */
    double lm_scale, insertion_bonus;
} RnBeamSettings;

typedef struct RnBeamPool RnBeamPool;
typedef struct RnBeamPrefix RnBeamPrefix;

/* Zeroed but for the settings, it is ready. */
typedef struct {
    RnBeamSettings settings;
    RnBeamEntries live; /* sorted by sequence */

    RnBeamEntries stays; /* for each live entry, what it is in the next step if it takes no label */
    RN_LIST(RnBeamPool) pools;
    size_t sequence_count;
    RN_LIST(RnBeamPrefix) prefixes;
    RnPairMap children;
    RnLabels labels, parents;
    RN_LIST(RnLmState) lm_states;
} RnBeam;

/* Makes each sequence's empty hypothesis live, with score 0. */
RN_MUST_USE bool rn_beam_begin(RnBeam *beam, size_t sequence_count, RnError *err);
void rn_beam_free(RnBeam *beam);

/* Offers for the live entry at `place`. Scores are whole, not increments, and those of the same labels are summed. */
void rn_beam_stay(RnBeam *beam, size_t place, double score, double blank_score);
void rn_beam_extend(RnBeam *beam, size_t place, int32_t label, double score);
void rn_beam_end(RnBeam *beam, size_t place, double score);
RN_MUST_USE bool rn_beam_advance(RnBeam *beam, RnError *err);

/* Runs the stepper for the live entries that grew; the empty hypotheses take the begin label. *output has a row for
 * each of those, or is NULL if there is none. */
RN_MUST_USE bool rn_beam_step(RnBeam *beam, RnStepper *stepper, int32_t begin_label, RnTensor **output, RnError *err);

/* The hypotheses that ended, in the arena. */
RnResult rn_beam_result(RnBeam *beam, size_t sequence, RnArena *arena);
