/* Weights for inference on a CPU: a matrix that is kept once, in its own dtype, in the order in which products read it.
 *
 * The columns of a group lie in panels of RN_PACKED_COLUMNS. A panel is a run of lines, and a line has one word for
 * each column: one float32, two bfloat16 or four int8 that follow each other along the depth, the first in the lowest
 * bits. The lines of all panels are dealt out in turn to several banks, since a core reads memory much faster from a
 * few places at once than from one. */
#pragma once

#include "kernel/carve.h"
#include "kernel/device.h"

enum {
    RN_PACKED_COLUMNS = 16,
    RN_PACKED_BANKS = 4,
    RN_PACKED_BLOCK = 32, /* the depth is filled up with zeros to a multiple of this */
    RN_INT8_OFFSET = 128, /* is added to each int8, since x86 multiplies unsigned bytes with signed ones */
};

/* How a product reads a parameter. Each group is a matrix [taps * channels, columns]; that first size is its depth. */
typedef struct {
    int64_t groups, taps, channels, columns;
    bool by_column; /* the parameter is [groups * columns, channels, taps]. Else [channels, columns], with one tap. */
} RnMatrixForm;

struct RnPackedWeights {
    RnMatrixForm form;
    RnDtype dtype; /* RN_F32, RN_BF16 or RN_I8 */
    uint32_t *words;
    float *scales;        /* of int8: a factor for each column of each group */
    float *input_factors; /* optional: one for each place along the depth */
    float input_norm;     /* of int8: see RnPackedProduct */
    /* Optional: `words` and `input_norm` may not be filled yet. This sets them in a copy, for one product. */
    bool (*fetch)(void *context, RnPackedWeights *copy, RnError *err);
    void *fetch_context;
};

static inline int64_t rn_matrix_depth(const RnMatrixForm *form) {
    return form->taps * form->channels;
}

static inline int64_t rn_packed_depth(const RnPackedWeights *weights) {
    return (rn_matrix_depth(&weights->form) + RN_PACKED_BLOCK - 1) / RN_PACKED_BLOCK * RN_PACKED_BLOCK;
}

static inline int64_t rn_packed_per_word(const RnPackedWeights *weights) {
    return weights->dtype == RN_I8 ? 4 : weights->dtype == RN_BF16 ? 2 : 1;
}

/* Of one panel. */
static inline int64_t rn_packed_lines(const RnPackedWeights *weights) {
    return rn_packed_depth(weights) / rn_packed_per_word(weights);
}

/* Of one group. */
static inline int64_t rn_packed_panels(const RnPackedWeights *weights) {
    return (weights->form.columns + RN_PACKED_COLUMNS - 1) / RN_PACKED_COLUMNS;
}

/* What a panel has in one bank. */
static inline int64_t rn_packed_panel_words(const RnPackedWeights *weights) {
    return rn_packed_lines(weights) / RN_PACKED_BANKS * RN_PACKED_COLUMNS;
}

/* From one bank to the next. They start in different sets of a cache. */
static inline int64_t rn_packed_bank_words(const RnPackedWeights *weights) {
    enum { PAGE = 1024, SHIFT = PAGE / RN_PACKED_BANKS };
    const int64_t used = weights->form.groups * rn_packed_panels(weights) * rn_packed_panel_words(weights);
    return used < PAGE ? used : (used + PAGE - 1 - SHIFT) / PAGE * PAGE + SHIFT;
}

static inline uint32_t *rn_packed_panel(const RnPackedWeights *weights, int64_t group, int64_t panel) {
    return weights->words + (group * rn_packed_panels(weights) + panel) * rn_packed_panel_words(weights);
}

/* How far a line is from its panel's first. */
static inline int64_t rn_packed_line_at(int64_t bank_words, size_t line) {
    return (int64_t)(line % RN_PACKED_BANKS) * bank_words + (int64_t)(line / RN_PACKED_BANKS) * RN_PACKED_COLUMNS;
}

/* These give memory to weights whose form and dtype are set. */
void rn_packed_carve_words(RnPackedWeights *weights, RnCarver *carver);
void rn_packed_carve_factors(RnPackedWeights *weights, bool with_input_factors, RnCarver *carver);

/* Takes a parameter's values in their order, in pieces of any size. The caller sets the scales. */
typedef struct RnPacker RnPacker;
RN_MUST_USE RnPacker *rn_packer_new(RnPackedWeights *weights, RnError *err);
/* int8 weights take only int8, and others any float. False if a value is not finite. */
RN_MUST_USE bool rn_packer_add(RnPacker *packer, const void *values, RnDtype dtype, int64_t count);
void rn_packer_free(RnPacker *packer); /* accepts NULL */
/* Two of a packer's steps. A block is RN_PACKED_BLOCK rows of a parameter that is not by_column, in the weights' dtype.
 * Panels count through all groups, and the whole matrix takes the smallest norm of any. */
void rn_pack_block(const RnPackedWeights *weights, int64_t number, const void *rows);
float rn_packed_input_norm(const RnPackedWeights *weights, int64_t first_panel, int64_t end_panel);
/* For words of float32 or of two bfloat16, which need not be aligned. */
bool rn_words_are_finite(const void *words, int64_t count, RnDtype dtype);

/* One column's numbers along the depth, without its scale. Columns count through all groups. */
void rn_packed_read_column(const RnPackedWeights *weights, int64_t column, float *to);
/* y[r] = index[r] < 0 ? 0 : column index[r], with its scale. */
void rn_packed_gather(const RnPackedWeights *weights, const int32_t *index, int64_t rows, float *y);
/* Weight normalisation, by the input factors: all weights whose tap is i modulo `count` get the length lengths[i].
 * False if they are all zero. */
RN_MUST_USE bool rn_packed_set_tap_lengths(RnPackedWeights *weights, const float *lengths, int64_t count);

/* What an output layer notes of each RN_DIGEST_COLUMNS logits of a row while it has them in hand. A search then finds
 * the likeliest labels and their probabilities without going through the logits. */
enum { RN_DIGEST_COLUMNS = 64 };
struct RnDigest {
    float largest; /* skips NaN, and is at least -FLT_MAX */
    float sum;     /* of exp(logit - largest) */
};

static inline int64_t rn_digest_count(int64_t columns) {
    return (columns + RN_DIGEST_COLUMNS - 1) / RN_DIGEST_COLUMNS;
}

/* y[rows, groups * columns] = epilogue((inputs * input_factors) weights). The inputs are the rows of x, or for a
 * convolution what the window sees of x at each output position. A row's result does not depend on the other rows,
 * but the rounding of a convolution's may depend on its place in its sequence (overlap.h).
 *
 * bfloat16 weights are multiplied with float32 inputs, which are rounded only if that is the device's precision.
 *
 * For int8 weights, each block of RN_PACKED_BLOCK inputs is rounded to integers with a scale of its own, so an outlier
 * costs only its block any precision. The block's pairs of neighbours belong to its two halves in turn. The scale is
 * the finest with which no input and no pair's sum passes 127, and neither half's Euclidean norm passes input_norm.
 * That limit follows from the largest such norm of the weights. By the Cauchy-Schwarz inequality a half's sum of
 * products then fits 16 bits, which CPUs add up fastest. So all integer sums are exact, and the same on every CPU. */
typedef struct {
    const RnPackedWeights *weights;
    int64_t rows;
    const float *x;
    RnWindow window; /* zeroed unless it is a convolution */
    RnEpilogue epilogue;
    float *y;
    RnDigest *digests; /* optional, and not for a convolution: [rows, rn_digest_count(columns)] */
} RnPackedProduct;

#define RN_SMALLEST_PEAK 1e-30f /* a block with less is scaled as if it had this much */

/* Copies the inputs of one row and group of a convolution, with zeros for the padding. */
void rn_packed_copy_window(const RnPackedProduct *call, int64_t row, int64_t group, float *to);
/* The inputs of any product's row: where they lie side by side in x, or else copied to `room`. */
const float *rn_packed_inputs(const RnPackedProduct *call, int64_t row, int64_t group, float *room);

struct RnPackedKernels {
    void (*multiply)(RnDevice *device, const RnPackedProduct *call);
};
