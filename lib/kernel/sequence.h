/* Arguments of the kernels that walk along sequences: attention, recurrence and features. */
#pragma once

#include "kernel/elementwise.h"
#include "tensor/layout.h"

/* Head h of row r starts at r * row_stride + h * head_stride. */
typedef struct {
    const float *data;
    int64_t row_stride, head_stride;
} RnHeads;

/* Relative positions: the score of query i and key j is (q + content_bias) k + (q + position_bias) p[centre + j - i].
 * The table covers every distance that the call needs. A head_stride of 0 shares it between heads. */
typedef struct {
    RnHeads table; /* NULL data: no relative positions */
    int64_t rows, centre;
    const float *content_bias, *position_bias; /* [heads, key_dim]; both or neither */
} RnRelative;

/* y[rows of queries, heads, value_dim] = dropout(softmax(scale * scores)) v, sequence by sequence, in memory linear
 * in the lengths. A query with no keys gives 0. In the dropout's terms a weight's row is query row * heads + head, its
 * column the key's position in its sequence, and there are keys->longest columns. */
typedef struct {
    const RnLayout *queries, *keys;
    int64_t heads, key_dim, value_dim;
    float scale;
    bool causal; /* query i sees keys 0 to i; both have one layout */
    RnHeads q, k, v;
    RnRelative relative;
    RnDropout dropout;
    float *y;
    float *log_sums; /* [rows of queries, heads], for the backward kernel; optional in the forward one */

    /* attention_backward also reads y. Its gradients have the strides of q, k, v and the table, and may lie
     * interleaved in one buffer as those do, but not overlap. The last three are added to. Any of the six may be NULL.
     */
    const float *dy;
    RnTarget dq, dk, dv;
    float *dtable, *dcontent_bias, *dposition_bias;

    /* attention_weights writes only this, without dropout, for people to look at:
     * [rows of queries, keys of that sequence, heads]. */
    float *weights;
    RnDtype dtype; /* of q, k, v, y and their gradients; float32 in attention_weights */
    bool coarse;   /* without gradients: the products may round their operands to 16 bits */
} RnAttention;

/* One causal step in search. Query r sees the cached rows key_rows[history->offsets[r]...], oldest first; the last
 * is its own. No cache is ever reordered. */
typedef struct {
    const RnLayout *history; /* one sequence for each query */
    const int32_t *key_rows;
    int64_t heads, key_dim, value_dim;
    float scale;
    RnHeads q, k, v;
    RnRelative relative;
    float *y;
    int64_t group; /* so many heads in a row share one head of k and v; at least 1 */
} RnAttentionStep;

/* A whole LSTM layer from a zero state, after its input's product. The gates' order is input, forget, cell, output. */
typedef struct RnLstm RnLstm;
struct RnLstm {
    const RnLayout *layout;
    int64_t units;
    bool reverse;
    const float *recurrent; /* [4 * units, units] */
    float *gates;           /* [rows, 4 * units]: the input's share going in; the kernels' own afterwards */
    float *cells;           /* [rows, units]: the kernels' own */
    float *y;               /* [rows, units] */
    /* lstm_backward reads the three above, spoils `cells`, and leaves in `gates` the gradient of what went in. */
    const float *dy;
    float *drecurrent; /* added to; optional */
    RnDtype dtype;     /* of gates, y and dy; float32 on the host */
    /* Optional, and never on the host: a second layer of the same layout, units and dtype, to run at the same time. */
    const RnLstm *beside;
};

/* One step: state[r] = (h, c), from gates[r] before their activations and the previous c. */
typedef struct {
    int64_t rows, units;
    int place[4]; /* of the input, forget, cell and output gate in a row */
    float forget_bias;
    const float *gates, *previous; /* previous: [rows, 2 * units], a state */
    float *state;                  /* [rows, 2 * units]; the backward kernel may read it */
    const float *dstate;
    RnTarget dgates, dprevious; /* the h half of dprevious is 0 */
} RnLstmCell;

/* Frame t of a sequence is its samples from t * step on, times the window, filled up with zeros to fft_length (fast
 * for a power of two; any works). y = scale * ln(max(power spectrum x filters, floor)). */
typedef struct {
    const RnLayout *samples, *frames;
    int64_t step, window_length, fft_length, mels;
    const float *window;
    const float *filters;       /* [mels, fft_length / 2 + 1] */
    const int32_t *filter_bins; /* [mels, 2]: the first bin that is not zero, and one past the last */
    float floor, scale;
    const float *x;
    float *y;
} RnLogMel;
