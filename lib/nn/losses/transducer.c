#include "nn/losses/full_sum.h"

static bool init(const void *self, const RnShape *in, const RnShape *target, RnLossInfo *info, RnError *err) {
    return rn_full_sum_check(in, target, true, err) && rn_blank_place(self, in, info, err);
}

static bool alignable(const int32_t *labels, int32_t label_count, int32_t frames) {
    (void)labels;
    return frames > 0 || label_count == 0;
}

static void compute(const void *self, RnLossCall *call) {
    (void)self;
    RnTape *tape = call->tape;
    const RnLayout *lattice = call->x->layout, *positions = lattice->parent;
    int64_t *lengths = rn_tape_lengths(tape, positions->count);
    for (int64_t i = 0; i < positions->count; i++) {
        const int32_t found = rn_layout_length(positions, i), labels = rn_layout_length(call->target->layout, i);
        if (found != labels + 1) {
            rn_tape_fail(tape,
                         "sequence \"%s\" has %d label positions for %d target labels, expected one more: "
                         "feed the joint from bos:KEY and aim at data:KEY",
                         tape->tags[i], found, labels);
            return;
        }
        lengths[i] = rn_layout_length(lattice, positions->offsets[i]);
    }
    const RnLayout *frames = rn_tape_layout(tape, positions->parent, positions->count, lengths);
    rn_tape_check_lengths(tape, lattice, rn_tape_lattice(tape, positions, frames));
    rn_full_sum_compute(call, rn_launch_transducer, frames, alignable);
}

const RnLossType rn_loss_transducer = {.help = "the full sum of an RNN transducer, on logits behind a transducer_joint",
                                       .size = sizeof(RnBlankOptions),
                                       .options = rn_blank_options,
                                       .wanted_dim = rn_blank_wanted_dim,
                                       .init = init,
                                       .compute = compute};
