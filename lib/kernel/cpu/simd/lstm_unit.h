/* The arithmetic of an LSTM unit, a vector of units at a time. */
#pragma once

#include "kernel/cpu/vec_math.h"

enum { RN_INPUT_GATE, RN_FORGET_GATE, RN_CELL_GATE, RN_OUTPUT_GATE, RN_GATES };

RN_INLINE RnVec rn_lstm_activate(int gate, RnVec x) {
    return gate == RN_CELL_GATE ? rn_vec_tanh(x) : rn_vec_sigmoid(x);
}

RN_INLINE RnVec rn_lstm_next_cell(const RnVec gate[RN_GATES], RnVec previous) {
    return rn_vec_fma(gate[RN_FORGET_GATE], previous, gate[RN_INPUT_GATE] * gate[RN_CELL_GATE]);
}

/* Turns the activated gates into the gradients before their activations. Returns the previous cell's gradient. */
RN_INLINE RnVec rn_lstm_unit_backward(RnVec gate[RN_GATES], RnVec previous, RnVec dh, RnVec dc) {
    const RnVec input = gate[RN_INPUT_GATE], forget = gate[RN_FORGET_GATE];
    const RnVec cell = gate[RN_CELL_GATE], output = gate[RN_OUTPUT_GATE];
    const RnVec one = rn_vec_splat(1), squashed = rn_vec_tanh(rn_lstm_next_cell(gate, previous));
    dc = rn_vec_fma(dh * output, rn_vec_fma(-squashed, squashed, one), dc);
    gate[RN_INPUT_GATE] = dc * input * cell * (one - input);
    gate[RN_FORGET_GATE] = dc * forget * previous * (one - forget);
    gate[RN_CELL_GATE] = dc * input * rn_vec_fma(-cell, cell, one);
    gate[RN_OUTPUT_GATE] = dh * output * squashed * (one - output);
    return dc * forget;
}
