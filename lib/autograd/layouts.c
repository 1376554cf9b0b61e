#include "autograd/layouts.h"

int64_t *rn_tape_lengths(RnTape *tape, int64_t count) {
    return RN_HOST_ARRAY(tape, int64_t, count);
}

const RnLayout *rn_tape_layout(RnTape *tape, const RnLayout *parent, int64_t count, const int64_t *lengths) {
    RnLayout *layout = RN_ARENA_NEW(&tape->arena, RnLayout);
    int32_t *offsets = RN_HOST_ARRAY(tape, int32_t, count + 1);
    *layout = (RnLayout){.count = count, .offsets = offsets, .parent = parent};
    for (int64_t i = 0; i < count; i++) {
        int64_t length = lengths ? lengths[i] : 1;
        if (length > INT32_MAX - layout->rows) {
            rn_tape_fail(tape, "the batch has more than %d rows", INT32_MAX);
            length = 0;
        }
        layout->rows += length;
        layout->longest = RN_MAX(layout->longest, length);
        offsets[i + 1] = (int32_t)layout->rows;
    }
    layout->device_offsets = rn_tape_upload(tape, offsets, count + 1);
    return layout;
}

const RnLayout *rn_tape_lattice(RnTape *tape, const RnLayout *labels, const RnLayout *frames) {
    int64_t *lengths = rn_tape_lengths(tape, labels->rows);
    for (int64_t sequence = 0; sequence < labels->count; sequence++)
        for (int32_t row = labels->offsets[sequence]; row < labels->offsets[sequence + 1]; row++)
            lengths[row] = rn_layout_length(frames, sequence);
    return rn_tape_layout(tape, labels, labels->rows, lengths);
}

int32_t *rn_tape_owners(RnTape *tape, const RnLayout *layout) {
    int32_t *owners = RN_HOST_ARRAY(tape, int32_t, layout->rows);
    for (int32_t run = 0; run < layout->count; run++)
        for (int32_t row = layout->offsets[run]; row < layout->offsets[run + 1]; row++)
            owners[row] = run;
    return owners;
}

int32_t *rn_tape_positions(RnTape *tape, const RnLayout *layout) {
    int32_t *positions = rn_tape_owners(tape, layout);
    for (int32_t row = 0; row < layout->rows; row++)
        positions[row] = row - layout->offsets[positions[row]];
    return positions;
}

void rn_tape_check_lengths(RnTape *tape, const RnLayout *found, const RnLayout *expected) {
    for (int64_t run = 0; found != expected && run < found->count && !rn_tape_failed(tape); run++) {
        if (found->offsets[run + 1] == expected->offsets[run + 1])
            continue;
        const int64_t sequence = rn_layout_is_lattice(found) ? rn_tape_owners(tape, found->parent)[run] : run;
        rn_tape_fail(tape, "sequence \"%s\" has length %d, expected %d as in the other input",
                     tape->tags ? tape->tags[sequence] : "", rn_layout_length(found, run),
                     rn_layout_length(expected, run));
    }
}
