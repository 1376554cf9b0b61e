/* The memory of packed weights, and reading them back. */
#include "kernel/packed.h"

#include "base/memory.h"

#include <math.h>
#include <string.h>

void rn_packed_carve_words(RnPackedWeights *weights, RnCarver *carver) {
    weights->words = rn_carve(carver, RN_PACKED_BANKS * rn_packed_bank_words(weights), sizeof *weights->words);
}

void rn_packed_carve_factors(RnPackedWeights *weights, bool with_input_factors, RnCarver *carver) {
    const RnMatrixForm *form = &weights->form;
    weights->scales = weights->dtype == RN_I8 ? rn_carve_floats(carver, form->groups * form->columns) : NULL;
    weights->input_factors = with_input_factors ? rn_carve_floats(carver, rn_matrix_depth(form)) : NULL;
}

static float float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

void rn_packed_read_column(const RnPackedWeights *weights, int64_t column, float *to) {
    const int64_t group = column / weights->form.columns, own = column % weights->form.columns;
    const uint32_t *words = rn_packed_panel(weights, group, own / RN_PACKED_COLUMNS) + own % RN_PACKED_COLUMNS;
    const size_t depth = (size_t)rn_matrix_depth(&weights->form);
    const int64_t bank = rn_packed_bank_words(weights);
    for (size_t i = 0; weights->dtype == RN_F32 && i < depth; i++)
        to[i] = float_of(words[rn_packed_line_at(bank, i)]);
    for (size_t i = 0; weights->dtype == RN_BF16 && i < depth; i++)
        to[i] = float_of(words[rn_packed_line_at(bank, i / 2)] >> (i % 2 * 16) << 16);
    for (size_t i = 0; weights->dtype == RN_I8 && i < depth; i++)
        to[i] = (float)(words[rn_packed_line_at(bank, i / 4)] >> (i % 4 * 8) & 0xff) - RN_INT8_OFFSET;
}

void rn_packed_gather(const RnPackedWeights *weights, const int32_t *index, int64_t rows, float *y) {
    const int64_t depth = rn_matrix_depth(&weights->form);
    for (int64_t r = 0; r < rows; r++, y += depth) {
        if (index[r] < 0) {
            memset(y, 0, (size_t)depth * sizeof *y);
            continue;
        }
        rn_packed_read_column(weights, index[r], y);
        for (int64_t i = 0; weights->scales && i < depth; i++)
            y[i] *= weights->scales[index[r]];
    }
}

bool rn_packed_set_tap_lengths(RnPackedWeights *weights, const float *lengths, int64_t count) {
    const RnMatrixForm *form = &weights->form;
    float *values = weights->input_factors; /* until those are known */
    double *squares = rn_alloc((size_t)count, sizeof *squares);
    for (int32_t column = 0; column < form->groups * form->columns; column++) {
        rn_packed_gather(weights, &column, 1, values);
        for (int64_t tap = 0; tap < form->taps; tap++) {
            double sum = 0;
            for (int64_t i = tap * form->channels; i < (tap + 1) * form->channels; i++)
                sum += (double)values[i] * values[i];
            squares[tap % count] += sum;
        }
    }
    bool ok = true;
    for (int64_t i = 0; i < rn_matrix_depth(form); i++) {
        const int64_t place = i / form->channels % count;
        weights->input_factors[i] = (float)(lengths[place] / sqrt(squares[place]));
        ok &= squares[place] > 0;
    }
    free(squares);
    return ok;
}
