/* Running what depends on `bos:KEY` one label at a time, for search.
 *
 * A hypothesis is a number. A step makes new hypotheses from any older ones and never changes those, so all the state
 * of all modules (LSTM cells, cached keys and values, `prev:` nodes) is gathered by naming parents, and masked by
 * keeping a number. Numbers 0 to count - 1 are the empty hypotheses of the batch's sequences: their first step takes
 * the begin label. In every call the hypotheses must be sorted by the sequence that they belong to. */
#pragma once

#include "nn/pass.h"

typedef struct RnStepper RnStepper;

/* `output` is a node over labels, or one behind a transducer_joint. Fails if it cannot run stepwise. */
RN_MUST_USE RnStepper *rn_stepper_new(RnPass *pass, const char *output, RnError *err);
void rn_stepper_free(RnStepper *stepper); /* accepts NULL */

/* How many hypotheses a sequence will have in a step; at first, several. It decides what is kept of the encoder side.
 */
void rn_stepper_expect(RnStepper *stepper, int64_t beam);
/* How many seconds of speech a batch may have, in view of what is kept of them; perhaps infinity. */
double rn_stepper_batch_seconds(const RnStepper *stepper);

/* After rn_pass_begin(): runs the encoder side and forgets all hypotheses. The records need not have the labels. */
RN_MUST_USE bool rn_stepper_begin(RnStepper *stepper, RnError *err);
/* Forgets all hypotheses, and keeps the encoder side. */
void rn_stepper_restart(RnStepper *stepper);
/* Whether a parent may be one that the same call makes, so that known labels need not be given one at a time. That
 * holds where attention is the only state, and is known after the batch's first step. */
bool rn_stepper_takes_runs(const RnStepper *stepper);
/* The rows of a sequence's longest node that the decoder attends to or joins with; 0 if there is none. */
int64_t rn_stepper_frames(const RnStepper *stepper, int64_t sequence);

/* Extends parents[i] by labels[i], which makes hypothesis *first + i. Returns the output, [count, classes]; for a
 * transducer, the joint's label input. It is valid until the next call of either kind. */
RN_MUST_USE RnTensor *rn_stepper_step(RnStepper *stepper, const int32_t *parents, const int32_t *labels, int64_t count,
                                      int32_t *first, RnError *err);
/* Has the steps from now on keep a sub-module's output, or no longer. */
void rn_stepper_show(RnStepper *stepper, const char *output, bool shown);
/* That output of the last step; NULL if the step has none. */
const RnTensor *rn_stepper_shown(const RnStepper *stepper, const char *output);
/* For a transducer: the output for hypotheses[i], which has taken a step, at its sequence's frame frames[i]. */
RN_MUST_USE RnTensor *rn_stepper_join(RnStepper *stepper, const int32_t *hypotheses, const int32_t *frames,
                                      int64_t count, RnError *err);
