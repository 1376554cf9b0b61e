/* Making and comparing layouts on the tape. */
#pragma once

#include "autograd/tape.h"

/* Space for the lengths of a layout that has a run for each of `count` rows. */
int64_t *rn_tape_lengths(RnTape *tape, int64_t count);
/* With a NULL parent and NULL lengths: the root of a batch of `count` sequences. */
const RnLayout *rn_tape_layout(RnTape *tape, const RnLayout *parent, int64_t count, const int64_t *lengths);
/* The lattice that has, for each row of `labels`, the frames of that row's sequence. */
const RnLayout *rn_tape_lattice(RnTape *tape, const RnLayout *labels, const RnLayout *frames);

/* For each row, on the host: the run that it belongs to, and its position in that run. */
int32_t *rn_tape_owners(RnTape *tape, const RnLayout *layout);
int32_t *rn_tape_positions(RnTape *tape, const RnLayout *layout);

/* Fails unless two layouts of the same count have the same lengths. */
void rn_tape_check_lengths(RnTape *tape, const RnLayout *found, const RnLayout *expected);

static inline bool rn_layout_is_lattice(const RnLayout *layout) {
    return layout->parent && layout->parent->parent;
}
