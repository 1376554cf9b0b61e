#include "kernels/harness.h"

#include <inttypes.h>
#include <math.h>

#include "kernel/bfloat16.h"

typedef enum { SELF, CAUSAL, CROSS } Kind;

static void allow_rounding(RnCaseRun *t) {
    t->tolerance =
        t->precision == RN_PRECISION_FLOAT32 ? (RnTolerance){1e-5, 1e-5, 2e-5} : (RnTolerance){2e-2, 0, 3e-2};
}

/* Heads with gaps between them. */
static RnHeads draw_heads(RnCaseRun *t, int64_t rows, int64_t heads, int64_t dim) {
    const int64_t head_stride = dim + RN_CASE_PICK(t, 0, 0, 3);
    const int64_t row_stride = heads * head_stride + RN_CASE_PICK(t, 0, 0, 5);
    return (RnHeads){rn_case_input(t, rows * row_stride), row_stride, head_stride};
}

/* Each head is a query, a key and a value, side by side. */
static void draw_joined_heads(RnCaseRun *t, RnAttention *a) {
    const int64_t head_stride = 2 * a->key_dim + a->value_dim, row_stride = a->heads * head_stride;
    const float *qkv = rn_case_input(t, a->keys->rows * row_stride);
    a->q = (RnHeads){qkv, row_stride, head_stride};
    a->k = (RnHeads){rn_elements_from(qkv, a->dtype, a->key_dim), row_stride, head_stride};
    a->v = (RnHeads){rn_elements_from(qkv, a->dtype, 2 * a->key_dim), row_stride, head_stride};
}

/* Just the distances from -before to after, or some more. */
static RnRelative draw_relative(RnCaseRun *t, int64_t heads, int64_t dim, int64_t before, int64_t after) {
    RnRelative relative = {.centre = RN_MAX(before, 0) + RN_CASE_PICK(t, 0, 0, 7)};
    relative.rows = relative.centre + 1 + RN_MAX(after, 0) + RN_CASE_PICK(t, 0, 0, 7);
    const bool shared = rn_case_flip(t);
    relative.table = draw_heads(t, relative.rows, shared ? 1 : heads, dim);
    if (shared)
        relative.table.head_stride = 0;
    if (rn_case_int(t, 0, 2)) {
        relative.content_bias = rn_case_input(t, heads * dim);
        relative.position_bias = rn_case_input(t, heads * dim);
    }
    return relative;
}

static RnAttention draw_call(RnCaseRun *t, const RnLayout *queries, const RnLayout *keys, Kind kind, int64_t heads,
                             int64_t key_dim, int64_t value_dim) {
    RnAttention a = {.queries = queries, .keys = keys, .heads = heads, .key_dim = key_dim, .value_dim = value_dim};
    a.scale = rn_case_float(t, 0.5f, 4) / sqrtf(key_dim);
    a.causal = kind == CAUSAL;
    a.dtype = t->dtype;
    if (queries == keys && rn_case_flip(t)) {
        draw_joined_heads(t, &a);
    } else {
        a.q = draw_heads(t, queries->rows, heads, key_dim);
        a.k = draw_heads(t, keys->rows, heads, key_dim);
        a.v = draw_heads(t, keys->rows, heads, value_dim);
    }
    t->dtype = RN_F32;
    if (rn_case_flip(t))
        a.relative = draw_relative(t, heads, key_dim, queries->longest - 1, a.causal ? 0 : keys->longest - 1);
    a.dropout = rn_case_dropout(t);
    if (a.dtype == RN_BF16 && !a.relative.table.data && (key_dim | value_dim) % 8 == 0)
        a.dropout.shared = true; /* or cuDNN might take the call, and draw other bits */
    rn_case_note(t, "kind %d, %" PRId64 " x %" PRId64 ", %" PRId64 " heads of %" PRId64 " and %" PRId64 "%s%s", kind,
                 queries->longest, keys->longest, heads, key_dim, value_dim, a.relative.table.data ? ", relative" : "",
                 a.dropout.threshold ? ", dropout" : "");
    allow_rounding(t);
    return a;
}

static RnAttention draw_short_call(RnCaseRun *t) {
    const Kind kind = t->round % 3;
    const int64_t count = rn_case_int(t, 0, t->small ? 2 : 5);
    const RnLayout *queries = rn_case_layout(t, count, 0, RN_CASE_PICK(t, 1, 4, 20, t->small ? 20 : 70));
    const RnLayout *keys = kind == CROSS ? rn_case_layout(t, count, 0, RN_CASE_PICK(t, 1, 20, 40)) : queries;
    const int64_t heads = rn_case_int(t, 1, 3), key_dim = RN_CASE_PICK(t, 1, 7, 16, 24, 36, 64, 83);
    return draw_call(t, queries, keys, kind, heads, key_dim, rn_case_flip(t) ? key_dim : rn_case_int(t, 1, 90));
}

static bool is_wanted(RnCaseRun *t) {
    return rn_case_int(t, 0, 5) > 0;
}

static RnTarget draw_gradient(RnCaseRun *t, const char *name, int64_t count) {
    return is_wanted(t) ? rn_case_target(t, name, count) : (RnTarget){0};
}

static void draw_gradients(RnCaseRun *t, RnAttention *a) {
    if (a->k.data == rn_elements_from(a->q.data, a->dtype, a->key_dim)) {
        a->dq = rn_case_target(t, "dqkv", a->queries->rows * a->q.row_stride);
        a->dk = (RnTarget){rn_elements_from(a->dq.data, a->dtype, a->key_dim), a->dq.add};
        a->dv = (RnTarget){rn_elements_from(a->dq.data, a->dtype, 2 * a->key_dim), a->dq.add};
    } else {
        a->dq = draw_gradient(t, "dq", a->queries->rows * a->q.row_stride);
        a->dk = draw_gradient(t, "dk", a->keys->rows * a->k.row_stride);
        a->dv = draw_gradient(t, "dv", a->keys->rows * a->v.row_stride);
    }
    t->dtype = RN_F32;
    if (a->relative.table.data && is_wanted(t))
        a->dtable = rn_case_inout(t, "dtable", a->relative.rows * a->relative.table.row_stride);
    if (a->relative.content_bias && is_wanted(t))
        a->dcontent_bias = rn_case_inout(t, "dcontent_bias", a->heads * a->key_dim);
    if (a->relative.position_bias && is_wanted(t))
        a->dposition_bias = rn_case_inout(t, "dposition_bias", a->heads * a->key_dim);
}

static void run_both_ways(RnCaseRun *t, RnAttention a) {
    const int64_t outputs = a.queries->rows * a.heads;
    a.log_sums = rn_case_output(t, "log_sums", outputs);
    t->dtype = a.dtype;
    a.y = rn_case_output(t, "y", outputs * a.value_dim);
    RN_CASE_RUN(t, attention, &a);
    a.dy = rn_case_input(t, outputs * a.value_dim);
    draw_gradients(t, &a);
    RN_CASE_RUN(t, attention_backward, &a);
}

RN_KERNEL_CASE(attention_and_its_gradients_with_every_option, 60) {
    t->dtype = t->round % 2 ? rn_case_dtype(t) : RN_F32;
    run_both_ways(t, draw_short_call(t));
}

RN_KERNEL_CASE(attention_across_many_tiles, 9) {
    const Kind kind = t->round % 3;
    const int32_t longest = t->small ? 140 : 600;
    const int32_t lengths[] = {rn_case_int(t, longest / 2, longest), 0, rn_case_int(t, 1, 66)};
    const int32_t others[] = {rn_case_int(t, 1, longest), 3, rn_case_int(t, longest / 2, longest)};
    const RnLayout *queries = rn_case_layout_from(t, lengths, 3);
    const RnLayout *keys = kind == CROSS ? rn_case_layout_from(t, others, 3) : queries;
    t->dtype = t->round / 3 == 1 ? RN_F32 : rn_case_dtype(t);
    run_both_ways(t, draw_call(t, queries, keys, kind, 1 + t->round % 2, 9, 5));
}

/* Even sizes and strides, which a CPU reads as pairs of bfloat16. One head makes threads share a sequence. */
RN_KERNEL_CASE(attention_in_pairs_with_relative_positions, 6) {
    const int32_t longest = t->small ? 40 : 600;
    const int32_t lengths[] = {rn_case_int(t, longest / 2, longest), 0, 1, rn_case_int(t, 2, 30)};
    const RnLayout *layout = rn_case_layout_from(t, lengths, t->round < 2 ? 1 : 4);
    RnAttention a = {.queries = layout, .keys = layout, .heads = t->round < 4 ? 1 : 2, .causal = t->round % 2};
    a.key_dim = RN_CASE_PICK(t, 6, 34);
    a.value_dim = RN_CASE_PICK(t, 2, 18);
    a.scale = 4 / sqrtf(a.key_dim);
    a.relative = draw_relative(t, a.heads, a.key_dim, layout->longest - 1, a.causal ? 0 : layout->longest - 1);
    a.dropout = rn_case_dropout(t);
    t->aligned = true;
    a.dtype = t->dtype = rn_case_dtype(t);
    draw_joined_heads(t, &a);
    t->dtype = RN_F32;
    allow_rounding(t);
    run_both_ways(t, a);
}

/* As in a Transformer, with no empty sequence and aligned heads. */
RN_KERNEL_CASE(attention_of_the_kind_that_cudnn_takes, 12) {
    const Kind kind = t->round % 3;
    const int64_t count = RN_CASE_PICK(t, 1, 3, 5), longest = t->round == 4 ? 140 : t->small ? 12 : 70;
    t->aligned = true;
    const RnLayout *queries = rn_case_layout(t, t->round == 4 ? 1 : count, t->round == 4 ? 129 : 1, longest);
    const RnLayout *keys = kind == CROSS ? rn_case_layout(t, count, 1, 2 * longest) : queries;
    RnAttention a = {.queries = queries, .keys = keys, .heads = 1 + t->round % 2, .causal = kind == CAUSAL};
    a.key_dim = RN_CASE_PICK(t, 8, 24, 64);
    a.value_dim = t->round % 4 ? a.key_dim : 16;
    a.scale = rn_case_float(t, 0.5f, 4) / sqrtf(a.key_dim);
    a.dtype = t->dtype = rn_case_dtype(t);
    draw_joined_heads(t, &a);
    if (kind == CROSS)
        a.q = (RnHeads){rn_case_input(t, queries->rows * a.heads * a.key_dim), a.heads * a.key_dim, a.key_dim};
    allow_rounding(t);
    a.y = rn_case_output(t, "y without log_sums", queries->rows * a.heads * a.value_dim);
    RN_CASE_RUN(t, attention, &a);
    t->dtype = RN_F32;
    a.log_sums = rn_case_output(t, "log_sums", queries->rows * a.heads);
    t->dtype = a.dtype;
    a.y = rn_case_output(t, "y", queries->rows * a.heads * a.value_dim);
    RN_CASE_RUN(t, attention, &a);
    t->aligned = t->round < 9;
    a.dy = rn_case_input(t, queries->rows * a.heads * a.value_dim);
    draw_gradients(t, &a);
    RN_CASE_RUN(t, attention_backward, &a);
}

/* Whatever bits a device draws. With the identity as v, y holds the weights; with it as dy too, so does dv. gpu-check
 * runs cuDNN only on the cases that have it in their names. */
RN_KERNEL_CASE(attention_drops_the_same_weights_in_every_pass_also_by_cudnn, 2) {
    enum { SIDE = 32, ROWS = 2 * SIDE, COUNT = ROWS * SIDE };
    t->aligned = true;
    const RnLayout *layout = rn_case_layout(t, 2, SIDE, SIDE);
    RnAttention a = {.queries = layout, .keys = layout, .heads = 1, .key_dim = 8, .value_dim = SIDE, .scale = 0.25f};
    float *log_sums = rn_case_scratch(t, NULL, ROWS), *identity = rn_case_host(t, COUNT);
    for (int row = 0; row < ROWS; row++)
        identity[row * SIDE + row % SIDE] = 1;
    a.dtype = t->dtype = rn_case_dtype(t);
    a.q = a.k = (RnHeads){rn_case_input(t, ROWS * a.key_dim), a.key_dim, a.key_dim};
    a.v = (RnHeads){rn_case_input_from(t, identity, COUNT), SIDE, SIDE};
    enum { WHOLE, OTHER_KEY, UNRECORDED, RECORDED, DV, RESULTS };
    const void *results[RESULTS];
    for (int pass = WHOLE; pass <= RECORDED; pass++) {
        if (pass != WHOLE)
            a.dropout = (RnDropout){1u << 30, 4.0f / 3, rn_random_fold(t->round, pass == OTHER_KEY), false};
        a.log_sums = pass == RECORDED ? log_sums : NULL;
        a.y = rn_case_scratch(t, NULL, COUNT);
        RN_CASE_RUN(t, attention, &a);
        results[pass] = rn_case_download(t, a.y, COUNT * rn_element_size(a.dtype) / 4);
    }
    a.dy = a.v.data;
    a.dv.data = rn_case_scratch(t, NULL, COUNT);
    RN_CASE_RUN(t, attention_backward, &a);
    results[DV] = rn_case_download(t, a.dv.data, COUNT * rn_element_size(a.dtype) / 4);

    float *errors = rn_case_host(t, 3 * (int64_t)COUNT), shares[2] = {0};
    for (int64_t i = 0; i < COUNT; i++) {
        const float whole = rn_element_get(results[WHOLE], a.dtype, i);
        const float kept = rn_element_get(results[RECORDED], a.dtype, i);
        const int64_t transposed = i / SIDE / SIDE * SIDE * SIDE + i % SIDE * SIDE + i / SIDE % SIDE;
        errors[3 * i] = kept == 0 ? 0 : kept / whole - a.dropout.scale;
        errors[3 * i + 1] = (rn_element_get(results[UNRECORDED], a.dtype, i) - kept) / whole;
        errors[3 * i + 2] = (rn_element_get(results[DV], a.dtype, transposed) - kept) / whole;
        shares[0] += kept == 0 ? 1.0f / COUNT : 0;
        shares[1] += kept == 0 && rn_element_get(results[OTHER_KEY], a.dtype, i) == 0 ? 1.0f / COUNT : 0;
    }
    t->dtype = RN_F32;
    t->tolerance = (RnTolerance){0.06, 0, 0};
    rn_case_inout_from(t, "the errors of the weights that are kept", errors, 3 * (int64_t)COUNT);
    rn_case_inout_from(t, "the shares dropped with one key and with two", shares, 2);
}

RN_KERNEL_CASE(attention_with_wide_heads_across_tiles, 2) {
    const RnLayout *layout = rn_case_layout(t, 1, 66, 70);
    run_both_ways(t, draw_call(t, layout, layout, t->round % 2, 1, 70, 66));
}

RN_KERNEL_CASE(attention_with_wide_heads, 6) {
    const RnLayout *layout = rn_case_layout(t, t->small ? 1 : 2, 3, 19);
    const int64_t key_dim = RN_CASE_PICK(t, 128, t->small ? 130 : 513);
    const int64_t value_dim = RN_CASE_PICK(t, 65, t->small ? 192 : 1024);
    run_both_ways(t, draw_call(t, layout, layout, t->round % 2, 1, key_dim, value_dim));
}

static RnHeads draw_sixteenths(RnCaseRun *t, int64_t rows, int64_t dim) {
    float *values = rn_case_host(t, rows * dim);
    for (int64_t i = 0; i < rows * dim; i++)
        values[i] = rn_case_int(t, -16, 16) / 16.0f;
    return (RnHeads){rn_case_input_from(t, values, rows * dim), dim, dim};
}

RN_KERNEL_CASE(attention_survives_scores_that_overflow_exp, 6) {
    const RnLayout *layout = rn_case_layout(t, 1, 70, t->small ? 80 : 300);
    RnAttention a = draw_call(t, layout, layout, t->round % 2, 1, 4, 4);
    /* At this scale any rounding of the operands would show, so they are such that bfloat16 holds them. */
    a.scale = 100;
    a.q = draw_sixteenths(t, layout->rows, a.key_dim);
    a.k = draw_sixteenths(t, layout->rows, a.key_dim);
    a.relative = (RnRelative){0};
    t->tolerance.of_largest += 1e-3;
    run_both_ways(t, a);
}

RN_KERNEL_CASE(attention_of_a_beam_to_its_frames, 12) {
    const RnLayout *queries = rn_case_layout(t, 3, 0, t->round + 1),
                   *keys = rn_case_layout(t, 3, 0, t->small ? 70 : 330);
    RnAttention a = draw_call(t, queries, keys, CROSS, 2, RN_CASE_PICK(t, 24, 64), RN_CASE_PICK(t, 24, 64));
    a.y = rn_case_output(t, "y", queries->rows * a.heads * a.value_dim);
    RN_CASE_RUN(t, attention, &a);
}

RN_KERNEL_CASE(attention_weights_of_every_kind, 18) {
    RnAttention a = draw_short_call(t);
    int64_t count = 0;
    for (int64_t s = 0; s < a.queries->count; s++)
        count += rn_layout_length(a.queries, s) * rn_layout_length(a.keys, s) * a.heads;
    a.weights = rn_case_output(t, "weights", count);
    RN_CASE_RUN(t, attention_weights, &a);
}

RN_KERNEL_CASE(attention_step_over_a_scattered_cache, 24) {
    const int64_t count = rn_case_int(t, 0, 6), cached = 50;
    RnAttentionStep a = {.history = rn_case_layout(t, count, 1, RN_CASE_PICK(t, 1, 9, 40, t->small ? 140 : 300))};
    a.key_rows = rn_case_indices(t, a.history->rows, 0, cached - 1);
    a.group = RN_CASE_PICK(t, 1, 1, 2, 3);
    a.heads = a.group * rn_case_int(t, 1, 3);
    a.key_dim = RN_CASE_PICK(t, 1, 24, 64, 83);
    a.value_dim = RN_CASE_PICK(t, 1, 24, 64, 150);
    a.scale = 2 / sqrtf(a.key_dim);
    a.q = draw_heads(t, count, a.heads, a.key_dim);
    a.k = draw_heads(t, cached, a.heads / a.group, a.key_dim);
    a.v = draw_heads(t, cached, a.heads / a.group, a.value_dim);
    if (t->round % 2)
        a.relative = draw_relative(t, a.heads, a.key_dim, a.history->longest - 1, 0);
    allow_rounding(t);
    a.y = rn_case_output(t, "y", count * a.heads * a.value_dim);
    RN_CASE_RUN(t, attention_step, &a);
}

/* Equal keys and values of the largest size give the largest sums that there can be. */
RN_KERNEL_CASE(coarse_attention_is_near_and_cannot_overflow, 30) {
    const int64_t sequences = rn_case_int(t, 1, 3), heads = rn_case_int(t, 1, 2);
    const RnLayout *queries = rn_case_layout(t, sequences, 0, t->small ? 3 : (int32_t)RN_CASE_PICK(t, 3, 40, 210));
    const RnLayout *keys = rn_case_layout(t, sequences, 0, t->small ? 9 : (int32_t)RN_CASE_PICK(t, 2, 13, 260));
    const int64_t key_dim = RN_CASE_PICK(t, 1, 17, 64), value_dim = RN_CASE_PICK(t, 1, 23, 48);
    RnAttention a = draw_call(t, queries, keys, CROSS, heads, key_dim, value_dim);
    a.relative = (RnRelative){0};
    a.dropout = (RnDropout){0};
    a.coarse = true;
    if (t->round % 5 == 0) {
        const float size = (float)RN_CASE_PICK(t, -1, 0, 1);
        a.k.data = rn_case_input_in(t, keys->rows * a.k.row_stride, size, size);
        a.v.data = rn_case_input_in(t, keys->rows * a.v.row_stride, size, size);
    }
    t->tolerance.absolute = fmax(t->tolerance.absolute, 2e-3);
    a.y = rn_case_output(t, "y", queries->rows * heads * value_dim);
    RN_CASE_RUN(t, attention, &a);
}

RN_KERNEL_CASE(coarse_attention_with_relative_positions, 6) {
    const RnLayout *layout = rn_case_layout(t, 2, 1, t->small ? 9 : 300);
    RnAttention a = draw_call(t, layout, layout, SELF, 2, RN_CASE_PICK(t, 7, 64), RN_CASE_PICK(t, 5, 32));
    a.relative = draw_relative(t, a.heads, a.key_dim, layout->longest - 1, layout->longest - 1);
    a.dropout = (RnDropout){0};
    a.coarse = true;
    t->tolerance.absolute = fmax(t->tolerance.absolute, 2e-2);
    a.y = rn_case_output(t, "y", layout->rows * a.heads * a.value_dim);
    RN_CASE_RUN(t, attention, &a);
}

RN_KERNEL_CASE(coarse_attention_of_a_short_sequence_does_not_depend_on_its_batch, 2) {
    enum { DIM = 16 };
    const int32_t lengths[] = {2, 5};
    const RnLayout *both = rn_case_layout_from(t, lengths, 2), *alone = rn_case_layout_from(t, lengths, 1);
    RnAttention a = draw_call(t, both, both, SELF, 1, DIM, DIM);
    a.relative = t->round ? draw_relative(t, 1, DIM, both->longest - 1, both->longest - 1) : (RnRelative){0};
    a.dropout = (RnDropout){0};
    a.coarse = true;
    const int64_t count = alone->rows * DIM;
    float *results[2];
    for (int i = 0; i < 2; i++) {
        a.queries = a.keys = i ? alone : both;
        a.y = rn_case_scratch(t, NULL, a.queries->rows * DIM);
        RN_CASE_RUN(t, attention, &a);
        results[i] = rn_case_download(t, a.y, count);
    }
    for (int64_t i = 0; i < count; i++)
        results[0][i] -= results[1][i];
    if (t->precision == RN_PRECISION_FLOAT32)
        t->tolerance = (RnTolerance){.absolute = 1e-5};
    rn_case_inout_from(t, "difference", results[0], count);
}
