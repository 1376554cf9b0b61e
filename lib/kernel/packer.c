/* Packs a parameter while it is read. Its values are collected in a band that stays in the cache: one column, or one
 * block of the depth of all columns. */
#include "kernel/packed.h"

#include "base/memory.h"

#include <math.h>
#include <string.h>

typedef uint16_t __attribute__((may_alias)) Half; /* of a word */
typedef float __attribute__((may_alias, aligned(1))) UnalignedFloat;
typedef uint32_t __attribute__((may_alias, aligned(1))) UnalignedWord;

struct RnPacker {
    RnPackedWeights *weights;
    size_t width; /* of a value */
    char *band, *reordered;
    int64_t band_size, filled; /* in values */
    int64_t bands_done, values_left;
};

static uint32_t zero_word(const RnPackedWeights *weights) {
    return weights->dtype == RN_I8 ? RN_INT8_OFFSET * 0x01010101u : 0;
}

static void clear_last_panels(const RnPackedWeights *weights) {
    const uint32_t zero = zero_word(weights);
    for (int64_t group = 0; group < weights->form.groups; group++) {
        uint32_t *panel = rn_packed_panel(weights, group, rn_packed_panels(weights) - 1);
        for (int bank = 0; bank < RN_PACKED_BANKS; bank++, panel += rn_packed_bank_words(weights))
            for (int64_t i = 0, count = rn_packed_panel_words(weights); i < count; i++)
                panel[i] = zero;
    }
}

RnPacker *rn_packer_new(RnPackedWeights *weights, RnError *err) {
    const RnMatrixForm *form = &weights->form;
    const size_t width = rn_dtype_size(weights->dtype);
    const int64_t room = form->by_column ? rn_packed_depth(weights) : RN_PACKED_BLOCK * form->columns;
    char *band = rn_try_alloc((size_t)room * (form->taps > 1 ? 2 : 1), width, err);
    if (!band)
        return NULL;
    if (form->columns % RN_PACKED_COLUMNS)
        clear_last_panels(weights);
    RnPacker *packer = RN_NEW(RnPacker);
    *packer = (RnPacker){.weights = weights,
                         .width = width,
                         .band = band,
                         .reordered = form->taps > 1 ? band + (size_t)room * width : band,
                         .band_size = form->by_column ? rn_matrix_depth(form) : room,
                         .values_left = form->groups * form->columns * rn_matrix_depth(form)};
    return packer;
}

/* An exponent of all ones overflows into the sign. */
bool rn_words_are_finite(const void *words, int64_t count, RnDtype dtype) {
    const uint32_t exponents = dtype == RN_F32 ? 0x7f800000u : 0x7f807f80u, ones = exponents & ~(exponents << 1);
    uint32_t signs = 0;
#pragma omp simd reduction(| : signs)
    for (int64_t i = 0; i < count; i++)
        signs |= (((const UnalignedWord *)words)[i] & exponents) + ones;
    return (signs & ones << 8) == 0;
}

static inline void put_taps_first(const RnPacker *packer, size_t width) {
    const size_t taps = (size_t)packer->weights->form.taps, channels = (size_t)packer->weights->form.channels;
    char *to = packer->reordered;
    for (size_t tap = 0; tap < taps; tap++)
        for (size_t channel = 0; channel < channels; channel++, to += width)
            memcpy(to, packer->band + (channel * taps + tap) * width, width);
    memset(to, 0, ((size_t)rn_packed_depth(packer->weights) - taps * channels) * width);
}

static void pack_column(const RnPacker *packer) {
    const RnPackedWeights *weights = packer->weights;
    if (weights->form.taps > 1 && packer->width == 1)
        put_taps_first(packer, 1);
    else if (weights->form.taps > 1 && packer->width == 2)
        put_taps_first(packer, 2);
    else if (weights->form.taps > 1)
        put_taps_first(packer, 4);
    const int64_t group = packer->bands_done / weights->form.columns, own = packer->bands_done % weights->form.columns;
    uint32_t *to = rn_packed_panel(weights, group, own / RN_PACKED_COLUMNS) + own % RN_PACKED_COLUMNS;
    const uint32_t *from = (const uint32_t *)packer->reordered, zero = zero_word(weights);
    const int64_t bank = rn_packed_bank_words(weights);
    for (size_t line = 0, lines = (size_t)rn_packed_lines(weights); line < lines; line++)
        to[rn_packed_line_at(bank, line)] = from[line] ^ zero;
}

/* From the rows of one line, which are `stride` values apart. */
__attribute__((always_inline)) static inline void pack_line(RnDtype dtype, const char *restrict from, int64_t stride,
                                                            int64_t columns, uint32_t *restrict to) {
    if (dtype == RN_F32) {
        memcpy(to, from, (size_t)columns * sizeof *to);
    } else if (dtype == RN_BF16) {
        const Half *halves = (const Half *)from;
#pragma omp simd
        for (int64_t c = 0; c < columns; c++) {
            ((Half *)to)[2 * c] = halves[c];
            ((Half *)to)[2 * c + 1] = halves[stride + c];
        }
    } else {
        const uint8_t *bytes = (const uint8_t *)from;
#pragma omp simd
        for (int64_t c = 0; c < columns; c++) {
            ((uint8_t *)to)[4 * c] = bytes[c] ^ RN_INT8_OFFSET;
            ((uint8_t *)to)[4 * c + 1] = bytes[stride + c] ^ RN_INT8_OFFSET;
            ((uint8_t *)to)[4 * c + 2] = bytes[2 * stride + c] ^ RN_INT8_OFFSET;
            ((uint8_t *)to)[4 * c + 3] = bytes[3 * stride + c] ^ RN_INT8_OFFSET;
        }
    }
}

__attribute__((always_inline)) static inline void pack_block(RnDtype dtype, const RnPackedWeights *weights,
                                                             int64_t number, const char *rows) {
    const int64_t columns = weights->form.columns, bank = rn_packed_bank_words(weights);
    const int64_t panel_words = rn_packed_panel_words(weights);
    const size_t width = dtype == RN_F32 ? 4 : dtype == RN_BF16 ? 2 : 1, lines = RN_PACKED_BLOCK * width / 4;
    uint32_t *panel = weights->words + rn_packed_line_at(bank, (size_t)number * lines);
    for (int64_t first = 0; first < columns; first += RN_PACKED_COLUMNS, panel += panel_words) {
        const char *from = rows + (size_t)first * width;
        for (size_t line = 0; line < lines; line++, from += (size_t)columns * sizeof *panel) {
            uint32_t *to = panel + rn_packed_line_at(bank, line);
            __builtin_prefetch(to + panel_words, 1);
            if (columns - first >= RN_PACKED_COLUMNS)
                pack_line(dtype, from, columns, RN_PACKED_COLUMNS, to);
            else
                pack_line(dtype, from, columns, columns - first, to);
        }
    }
}

void rn_pack_block(const RnPackedWeights *weights, int64_t number, const void *rows) {
    if (weights->dtype == RN_F32)
        pack_block(RN_F32, weights, number, rows);
    else if (weights->dtype == RN_BF16)
        pack_block(RN_BF16, weights, number, rows);
    else
        pack_block(RN_I8, weights, number, rows);
}

/* At least the square of the largest norm of a block's half. To fit 16 bits it is summed in eighths, rounded up. */
static int32_t largest_square(const RnPackedWeights *weights, int64_t first_panel, int64_t end_panel) {
    enum { PAIRS = 2 * RN_PACKED_COLUMNS, LINES = RN_PACKED_BLOCK / 4, MIDDLE = 1 << 14 };
    const int64_t bank = rn_packed_bank_words(weights);
    const Half *pairs = (const Half *)rn_packed_panel(weights, 0, first_panel);
    const Half *end = (const Half *)rn_packed_panel(weights, 0, end_panel);
    int16_t largest = -MIDDLE;
    for (; pairs < end; pairs += LINES / RN_PACKED_BANKS * PAIRS) {
#pragma omp simd reduction(max : largest)
        for (int i = 0; i < PAIRS; i++) {
            int16_t sum = -MIDDLE;
#pragma GCC unroll 8
            for (size_t line = 0; line < LINES; line++) {
                const uint16_t pair = pairs[2 * rn_packed_line_at(bank, line) + i];
                const int16_t low = (int16_t)((pair & 0xff) - RN_INT8_OFFSET);
                const int16_t high = (int16_t)((pair >> 8) - RN_INT8_OFFSET);
                sum = (int16_t)(sum + ((uint16_t)(low * low + high * high + 7) >> 3));
            }
            largest = (int16_t)RN_MAX(largest, sum);
        }
    }
    return (largest + MIDDLE) * 8;
}

/* Rounding the 16 inputs of a half can add 2 to their norm. */
float rn_packed_input_norm(const RnPackedWeights *weights, int64_t first_panel, int64_t end_panel) {
    return (float)(INT16_MAX / sqrt(largest_square(weights, first_panel, end_panel) + 1.0) * 0.9999 - 2);
}

static bool pack_band(RnPacker *packer) {
    const RnPackedWeights *weights = packer->weights;
    const int64_t room = weights->form.by_column ? rn_packed_depth(weights) : packer->band_size;
    memset(packer->band + (size_t)packer->filled * packer->width, 0, (size_t)(room - packer->filled) * packer->width);
    const int64_t words = (packer->filled * (int64_t)packer->width + 3) / 4;
    if (weights->dtype != RN_I8 && !rn_words_are_finite(packer->band, words, weights->dtype))
        return false;
    if (weights->form.by_column)
        pack_column(packer);
    else
        rn_pack_block(weights, packer->bands_done, packer->band);
    packer->bands_done++;
    packer->filled = 0;
    return true;
}

static void collect(const RnPacker *packer, const char *values, RnDtype dtype, int64_t count) {
    char *to = packer->band + (size_t)packer->filled * packer->width;
    if (dtype != RN_F32 || packer->weights->dtype != RN_BF16) {
        rn_dtype_convert(to, packer->weights->dtype, values, dtype, (size_t)count);
        return;
    }
#pragma omp simd
    for (int64_t i = 0; i < count; i++) /* many times faster, without the detour through double */
        ((Half *)to)[i] = rn_bfloat16_round(((const UnalignedFloat *)values)[i]);
}

bool rn_packer_add(RnPacker *packer, const void *values, RnDtype dtype, int64_t count) {
    for (int64_t done = 0; done < count;) {
        const int64_t run = RN_MIN(count - done, packer->band_size - packer->filled);
        collect(packer, (const char *)values + (size_t)done * rn_dtype_size(dtype), dtype, run);
        done += run;
        packer->filled += run;
        packer->values_left -= run;
        if ((packer->filled == packer->band_size || packer->values_left == 0) && !pack_band(packer))
            return false;
    }
    RnPackedWeights *weights = packer->weights;
    if (packer->values_left == 0 && weights->dtype == RN_I8)
        weights->input_norm = rn_packed_input_norm(weights, 0, weights->form.groups * rn_packed_panels(weights));
    return true;
}

void rn_packer_free(RnPacker *packer) {
    if (packer)
        free(packer->band);
    free(packer);
}
