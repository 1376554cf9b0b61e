/* The LSTM, one unit at a time. The layer keeps its activated gates in `gates`, and c in `cells`. */
#include "kernel/cpu/ref.h"

#include <math.h>
#include <string.h>

enum { INPUT, FORGET, CELL, OUTPUT, GATES };

static void activate(double gate[GATES]) {
    for (int g = 0; g < GATES; g++)
        gate[g] = g == CELL ? tanh(gate[g]) : 1 / (1 + exp(-gate[g]));
}

static double next_cell(const double gate[GATES], double previous) {
    return gate[FORGET] * previous + gate[INPUT] * gate[CELL];
}

/* From the activated gates to the gradients before their activations. Returns the previous cell's gradient. */
static double unit_backward(const double gate[GATES], double previous, double dh, double dc, double dgate[GATES]) {
    const double squashed = tanh(next_cell(gate, previous));
    dc += dh * gate[OUTPUT] * (1 - squashed * squashed);
    dgate[INPUT] = dc * gate[CELL] * gate[INPUT] * (1 - gate[INPUT]);
    dgate[FORGET] = dc * previous * gate[FORGET] * (1 - gate[FORGET]);
    dgate[CELL] = dc * gate[INPUT] * (1 - gate[CELL] * gate[CELL]);
    dgate[OUTPUT] = dh * squashed * gate[OUTPUT] * (1 - gate[OUTPUT]);
    return dc * gate[FORGET];
}

static int64_t row_at(const RnLstm *a, int64_t sequence, int64_t step) {
    const int32_t *offsets = a->layout->offsets;
    return a->reverse ? offsets[sequence + 1] - 1 - step : offsets[sequence] + step;
}

/* `before` is the row of the step before, or negative. */
static void step_forward(const RnLstm *a, int64_t row, int64_t before) {
    const int64_t units = a->units;
    float *gates = a->gates + row * GATES * units;
    for (int64_t u = 0; u < units; u++) {
        double gate[GATES];
        for (int g = 0; g < GATES; g++) {
            gate[g] = gates[g * units + u];
            for (int64_t k = 0; before >= 0 && k < units; k++)
                gate[g] += (double)a->recurrent[(g * units + u) * units + k] * a->y[before * units + k];
        }
        activate(gate);
        const double cell = next_cell(gate, before >= 0 ? a->cells[before * units + u] : 0);
        for (int g = 0; g < GATES; g++)
            gates[g * units + u] = gate[g];
        a->cells[row * units + u] = cell;
        a->y[row * units + u] = gate[OUTPUT] * tanh(cell);
    }
}

void rn_ref_lstm(RnDevice *device, const RnLstm *a) {
    (void)device;
    for (int64_t s = 0; s < a->layout->count; s++)
        for (int64_t t = 0; t < rn_layout_length(a->layout, s); t++)
            step_forward(a, row_at(a, s, t), t ? row_at(a, s, t - 1) : -1);
}

/* dh and dc come from the step after, and go to the step before. */
static void step_backward(const RnLstm *a, int64_t row, int64_t before, double *dh, double *dc, double *drecurrent) {
    const int64_t units = a->units;
    float *gates = a->gates + row * GATES * units;
    for (int64_t u = 0; u < units; u++) {
        double gate[GATES], dgate[GATES];
        for (int g = 0; g < GATES; g++)
            gate[g] = gates[g * units + u];
        const double previous = before >= 0 ? a->cells[before * units + u] : 0;
        dc[u] = unit_backward(gate, previous, dh[u] + a->dy[row * units + u], dc[u], dgate);
        for (int g = 0; g < GATES; g++)
            gates[g * units + u] = dgate[g];
    }
    memset(dh, 0, units * sizeof *dh);
    for (int64_t g = 0; before >= 0 && g < GATES * units; g++)
        for (int64_t k = 0; k < units; k++) {
            dh[k] += (double)gates[g] * a->recurrent[g * units + k];
            drecurrent[g * units + k] += (double)gates[g] * a->y[before * units + k];
        }
}

void rn_ref_lstm_backward(RnDevice *device, const RnLstm *a) {
    const int64_t units = a->units, weights = GATES * units * units;
    double *drecurrent = rn_device_workspace(device, (weights + 2 * units + 1) * sizeof(double));
    if (!drecurrent)
        return;
    double *dh = drecurrent + weights, *dc = dh + units;
    memset(drecurrent, 0, weights * sizeof *drecurrent);
    for (int64_t s = 0; s < a->layout->count; s++) {
        memset(dh, 0, units * sizeof *dh);
        memset(dc, 0, units * sizeof *dc);
        for (int64_t t = rn_layout_length(a->layout, s) - 1; t >= 0; t--)
            step_backward(a, row_at(a, s, t), t ? row_at(a, s, t - 1) : -1, dh, dc, drecurrent);
    }
    for (int64_t i = 0; a->drecurrent && i < weights; i++)
        a->drecurrent[i] += drecurrent[i];
}

static int64_t gate_index(const RnLstmCell *a, int64_t row, int gate, int64_t unit) {
    return (row * GATES + a->place[gate]) * a->units + unit;
}

static void activated_gates(const RnLstmCell *a, int64_t row, int64_t unit, double gate[GATES]) {
    for (int g = 0; g < GATES; g++)
        gate[g] = a->gates[gate_index(a, row, g, unit)];
    gate[FORGET] += a->forget_bias;
    activate(gate);
}

void rn_ref_lstm_cell(RnDevice *device, const RnLstmCell *a) {
    (void)device;
    for (int64_t r = 0; r < a->rows; r++)
        for (int64_t u = 0; u < a->units; u++) {
            const int64_t h = 2 * r * a->units + u, c = h + a->units;
            double gate[GATES];
            activated_gates(a, r, u, gate);
            const double cell = next_cell(gate, a->previous[c]);
            a->state[h] = gate[OUTPUT] * tanh(cell);
            a->state[c] = cell;
        }
}

static void put(RnTarget target, int64_t index, double value) {
    if (target.data)
        rn_ref_put(target, index, value);
}

void rn_ref_lstm_cell_backward(RnDevice *device, const RnLstmCell *a) {
    (void)device;
    for (int64_t r = 0; r < a->rows; r++)
        for (int64_t u = 0; u < a->units; u++) {
            const int64_t h = 2 * r * a->units + u, c = h + a->units;
            double gate[GATES], dgate[GATES];
            activated_gates(a, r, u, gate);
            put(a->dprevious, c, unit_backward(gate, a->previous[c], a->dstate[h], a->dstate[c], dgate));
            put(a->dprevious, h, 0);
            for (int g = 0; g < GATES; g++)
                put(a->dgates, gate_index(a, r, g, u), dgate[g]);
        }
}
