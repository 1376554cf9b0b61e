/* bfloat16 for the kernels that take whole sequences, or the whole batch. See stage.h. */
#include "kernel/cpu/cpu.h"
#include "kernel/cpu/depthwise.h"
#include "kernel/cpu/stage.h"

typedef enum { FORWARD, BACKWARD, BACKWARD_FILTER } Pass;

static int64_t batch_floats(const void *arguments, int64_t sequence) {
    const RnBatchNorm *a = arguments;
    (void)sequence;
    return (a->dy ? 3 : 2) * a->rows * a->columns;
}

static void stage_batch_norm(RnDevice *device, const RnBatchNorm *a, Pass pass) {
    const RnRowShape shape = rn_dense_rows(RN_BF16, a->columns);
    const RnStagedRows all = {0, a->rows};
    for (RnStage s = rn_stage_sequences(device, 1); rn_stage_next_sequences(&s, batch_floats, a, 1);) {
        RnBatchNorm part = *a;
        part.dtype = RN_F32;
        part.x = rn_stage_input(&s, all, a->x, shape);
        if (pass == FORWARD) {
            part.y = rn_stage_output(&s, all, a->y, shape);
            s.kernels->batch_norm(device, &part);
            continue;
        }
        part.dy = rn_stage_input(&s, all, a->dy, shape);
        part.dx = rn_stage_target(&s, all, a->dx, shape);
        s.kernels->batch_norm_backward(device, &part);
    }
}

/* Of a matrix's memory, with the gaps between its lines. */
static int64_t extent(int64_t rows, int64_t columns, int64_t stride, bool transposed) {
    if (rows == 0 || columns == 0)
        return 0;
    return transposed ? (columns - 1) * stride + rows : (rows - 1) * stride + columns;
}

static int64_t product_floats(const void *arguments, int64_t sequence) {
    const RnMatmul *a = arguments;
    (void)sequence;
    return extent(a->m, a->k, a->a.stride, a->a.transposed) + extent(a->k, a->n, a->b.stride, a->b.transposed) +
           4 * a->m * a->n;
}

static RnMatrix stage_matrix(RnStage *s, RnMatrix x, RnDtype dtype, int64_t rows, int64_t columns) {
    const RnRowShape all = rn_dense_rows(dtype, extent(rows, columns, x.stride, x.transposed));
    x.data = rn_stage_input(s, (RnStagedRows){0, 1}, x.data, all);
    return x;
}

/* On widened copies, which are dense and may be changed. */
static void multiply_with_gelu(const RnStage *s, RnMatmul a) {
    RnUnary gelu = {.op = RN_GELU_TANH, .rows = a.m, .columns = a.n, .scale = 1};
    if (a.epilogue.factor) {
        gelu.x = gelu.slope = (float *)a.epilogue.factor;
        s->kernels->unary(s->device, &gelu);
        s->kernels->matmul(s->device, &a);
        return;
    }
    gelu.x = a.epilogue.slope;
    gelu.y = a.y;
    a.y.data = a.epilogue.slope;
    a.epilogue = (RnEpilogue){.bias = a.epilogue.bias};
    s->kernels->matmul(s->device, &a);
    s->kernels->unary(s->device, &gelu);
}

/* Whole, and so not fast. It serves the reference, and CPUs that only emulate bfloat16. */
static void staged_matmul(RnDevice *device, const RnMatmul *a) {
    const RnRowShape of_y = {a->y_dtype, a->y_stride, 1, 0, a->n};
    const RnStagedRows all = {0, a->m};
    for (RnStage s = rn_stage_sequences(device, 1); rn_stage_next_sequences(&s, product_floats, a, 1);) {
        RnMatmul part = *a;
        part.a_dtype = part.b_dtype = part.y_dtype = RN_F32;
        part.a = stage_matrix(&s, a->a, a->a_dtype, a->m, a->k);
        part.b = stage_matrix(&s, a->b, a->b_dtype, a->k, a->n);
        part.epilogue.factor = rn_stage_input(&s, all, a->epilogue.factor, of_y);
        part.epilogue.residual = rn_stage_input(&s, all, a->epilogue.residual, of_y);
        part.epilogue.slope = rn_stage_output(&s, all, a->epilogue.slope, of_y);
        part.y = rn_stage_target(&s, all, a->y, of_y);
        part.y_stride = a->y_dtype == RN_BF16 ? a->n : a->y_stride;
        if (a->keeps_gelu_input)
            multiply_with_gelu(&s, part);
        else
            s.kernels->matmul(device, &part);
    }
}

static bool has_pairs(const RnDevice *device) {
    const RnCpuDevice *cpu = (const RnCpuDevice *)device;
    return device->precision == RN_PRECISION_BFLOAT16 && cpu->has_bfloat16 && !rn_is_reference(device);
}

/* The table's own product takes bfloat16 in the forms that layers have. */
static bool needs_staging(const RnDevice *device, const RnMatmul *a) {
    const bool is_usual = a->m > 0 && a->n > 0 && a->k > 0 && a->y.data && !(a->b_dtype == RN_BF16 && a->b.transposed);
    const bool is_typed = a->a_dtype == RN_BF16 || a->b_dtype == RN_BF16 || a->y_dtype == RN_BF16;
    return is_typed && !(is_usual && has_pairs(device) && !a->keeps_gelu_input);
}

RN_STAGED_IF(matmul, RnMatmul, needs_staging(device, a))

/* One side of a window, for a run. */
typedef struct {
    RnStagedRows rows;
    RnRowShape shape;
} Side;

static int64_t in_width(const RnWindow *w, int64_t channels) {
    return w->axis[1].in_size * w->axis[2].in_size * channels;
}

static int64_t out_width(const RnWindow *w, int64_t channels) {
    return w->axis[1].out_size * w->axis[2].out_size * channels;
}

/* No pass has more than two arrays on a side. */
static int64_t window_floats(const RnWindow *w, int64_t in_channels, int64_t out_channels, int64_t sequence) {
    return 2 * (rn_layout_length(w->in, sequence) * in_width(w, in_channels) +
                rn_layout_length(w->out, sequence) * out_width(w, out_channels));
}

static void stage_window(RnStage *s, RnWindow *w, int64_t in_channels, int64_t out_channels, Side *in, Side *out) {
    in->shape = rn_dense_rows(RN_BF16, in_width(w, in_channels));
    out->shape = rn_dense_rows(RN_BF16, out_width(w, out_channels));
    w->in = rn_stage_layout(s, w->in, &in->rows);
    w->out = rn_stage_layout(s, w->out, &out->rows);
}

static int64_t conv_floats(const void *arguments, int64_t sequence) {
    const RnConv *a = arguments;
    return window_floats(&a->window, a->in_channels, a->out_channels, sequence);
}

static void stage_conv(RnDevice *device, const RnConv *a, Pass pass) {
    for (RnStage s = rn_stage_sequences(device, a->window.in->count); rn_stage_next_sequences(&s, conv_floats, a, 1);) {
        RnConv part = *a;
        Side in, out;
        part.dtype = RN_F32;
        stage_window(&s, &part.window, a->in_channels, a->out_channels, &in, &out);
        part.x = pass == BACKWARD ? NULL : rn_stage_input(&s, in.rows, a->x, in.shape);
        part.dy = pass == FORWARD ? NULL : rn_stage_input(&s, out.rows, a->dy, out.shape);
        if (pass == FORWARD) {
            part.y = rn_stage_target(&s, out.rows, a->y, out.shape);
            part.epilogue.slope = rn_stage_output(&s, out.rows, a->epilogue.slope, out.shape);
            s.kernels->conv(device, &part);
        } else if (pass == BACKWARD) {
            part.dx = rn_stage_target(&s, in.rows, a->dx, in.shape);
            part.epilogue.factor = rn_stage_input(&s, in.rows, a->epilogue.factor, in.shape);
            s.kernels->conv_backward_input(device, &part);
        } else {
            s.kernels->conv_backward_filter(device, &part);
        }
    }
}

static int64_t pool_floats(const void *arguments, int64_t sequence) {
    const RnPool *a = arguments;
    return window_floats(&a->window, a->channels, a->channels, sequence);
}

static void stage_pool(RnDevice *device, const RnPool *a, Pass pass) {
    for (RnStage s = rn_stage_sequences(device, a->window.in->count); rn_stage_next_sequences(&s, pool_floats, a, 1);) {
        RnPool part = *a;
        Side in, out;
        part.dtype = RN_F32;
        stage_window(&s, &part.window, a->channels, a->channels, &in, &out);
        part.x = rn_stage_input(&s, in.rows, a->x, in.shape);
        if (pass == FORWARD) {
            part.y = rn_stage_output(&s, out.rows, a->y, out.shape);
            s.kernels->pool(device, &part);
            continue;
        }
        part.y = rn_stage_input(&s, out.rows, a->y, out.shape);
        part.dy = rn_stage_input(&s, out.rows, a->dy, out.shape);
        part.dx = rn_stage_target(&s, in.rows, a->dx, in.shape);
        s.kernels->pool_backward(device, &part);
    }
}

static int64_t attention_floats(const void *arguments, int64_t sequence) {
    const RnAttention *a = arguments;
    const int64_t rows = (int64_t)rn_layout_length(a->queries, sequence) + rn_layout_length(a->keys, sequence);
    return (a->dy ? 2 : 1) * rows * a->heads * (a->key_dim + a->value_dim);
}

/* Widens the heads in place, and their gradient if there is one. */
static void stage_heads(RnStage *s, RnStagedRows rows, int64_t count, int64_t dim, RnHeads *heads, RnTarget *gradient) {
    const RnRowShape shape = {RN_BF16, heads->row_stride, count, heads->head_stride, dim};
    *heads = (RnHeads){rn_stage_input(s, rows, heads->data, shape), count * dim, dim};
    *gradient = rn_stage_target(s, rows, *gradient, shape);
}

static bool lies_in_pairs(RnHeads heads, int64_t dim) {
    return (uintptr_t)heads.data % sizeof(float) == 0 && (heads.row_stride | heads.head_stride | dim) % 2 == 0;
}

/* The table's own attention takes bfloat16 whose channels can be read as pairs. */
static bool attends_in_pairs(const RnDevice *device, const RnAttention *a) {
    return has_pairs(device) && lies_in_pairs(a->q, a->key_dim) && lies_in_pairs(a->k, a->key_dim) &&
           lies_in_pairs(a->v, a->value_dim);
}

static void stage_attention(RnDevice *device, const RnAttention *a, Pass pass) {
    const RnRowShape of_y = rn_dense_rows(RN_BF16, a->heads * a->value_dim);
    for (RnStage s = rn_stage_sequences(device, a->keys->count); rn_stage_next_sequences(&s, attention_floats, a, 1);) {
        RnAttention part = *a;
        RnStagedRows queries, keys;
        part.dtype = RN_F32;
        part.queries = rn_stage_layout(&s, a->queries, &queries);
        part.keys = rn_stage_layout(&s, a->keys, &keys);
        if (a->keys == a->queries)
            part.keys = part.queries;
        if (pass == FORWARD)
            part.dq = part.dk = part.dv = (RnTarget){0};
        part.dropout = rn_dropout_from_row(a->dropout, queries.first * a->heads, a->keys->longest);
        part.log_sums = rn_elements_from(a->log_sums, RN_F32, queries.first * a->heads);
        stage_heads(&s, queries, a->heads, a->key_dim, &part.q, &part.dq);
        stage_heads(&s, keys, a->heads, a->key_dim, &part.k, &part.dk);
        stage_heads(&s, keys, a->heads, a->value_dim, &part.v, &part.dv);
        if (pass == FORWARD) {
            part.y = rn_stage_output(&s, queries, a->y, of_y);
            s.kernels->attention(device, &part);
            continue;
        }
        part.y = rn_stage_input(&s, queries, a->y, of_y);
        part.dy = rn_stage_input(&s, queries, a->dy, of_y);
        s.kernels->attention_backward(device, &part);
    }
}

static int64_t chain_floats(const void *arguments, int64_t sequence) {
    const RnFullSum *a = arguments;
    return rn_layout_length(a->frames, sequence) * a->classes;
}

static int64_t lattice_floats(const void *arguments, int64_t sequence) {
    const RnFullSum *a = arguments;
    return chain_floats(a, sequence) * (rn_layout_length(a->labels, sequence) + 1);
}

/* Threads share a chain's work by sequences, and a lattice's by rows. */
static void stage_full_sum(RnDevice *device, const RnFullSum *a, void (*kernel)(RnDevice *, const RnFullSum *),
                           RnSequenceFloats *floats) {
    const RnRowShape shape = {RN_BF16, a->classes + a->padding, 1, 0, a->classes};
    const int64_t fewest = floats == chain_floats ? device->threads : 1;
    RnStagedRows rows = {0}, frames, labels;
    for (RnStage s = rn_stage_sequences(device, a->frames->count); rn_stage_next_sequences(&s, floats, a, fewest);) {
        rows = (RnStagedRows){rows.first + rows.count, 0};
        for (int64_t i = 0; i < s.rows.count; i++)
            rows.count += floats(a, s.rows.first + i) / a->classes;
        float *logits = rn_stage_input(&s, rows, a->logits, shape);
        RnFullSum part = *a;
        part.dtype = RN_F32;
        part.padding = 0;
        part.frames = rn_stage_layout(&s, a->frames, &frames);
        part.labels = rn_stage_layout(&s, a->labels, &labels);
        part.targets += labels.first;
        part.losses += s.rows.first;
        part.logits = logits;
        part.dlogits = rn_stage_target_over(&s, rows, a->dlogits, shape, logits);
        kernel(device, &part);
    }
}

#define STAGED_BY_IF(name, Arguments, condition, stage, ...)                                                           \
    static void staged_##name(RnDevice *device, const Arguments *a) {                                                  \
        stage(device, a, __VA_ARGS__);                                                                                 \
    }                                                                                                                  \
    RN_STAGED_IF(name, Arguments, a->dtype == RN_BF16 && (condition))
#define STAGED_BY(name, Arguments, ...) STAGED_BY_IF(name, Arguments, true, __VA_ARGS__)

STAGED_BY_IF(batch_norm, RnBatchNorm, rn_is_reference(device), stage_batch_norm, FORWARD)
STAGED_BY_IF(batch_norm_backward, RnBatchNorm, rn_is_reference(device), stage_batch_norm, BACKWARD)
STAGED_BY_IF(conv, RnConv, !(rn_is_depthwise(a) && has_pairs(device)), stage_conv, FORWARD)
STAGED_BY_IF(conv_backward_input, RnConv, !(rn_is_depthwise(a) && has_pairs(device)), stage_conv, BACKWARD)
STAGED_BY_IF(conv_backward_filter, RnConv, !(rn_is_depthwise(a) && has_pairs(device)), stage_conv, BACKWARD_FILTER)
STAGED_BY(pool, RnPool, stage_pool, FORWARD)
STAGED_BY(pool_backward, RnPool, stage_pool, BACKWARD)
STAGED_BY_IF(attention, RnAttention, !attends_in_pairs(device, a), stage_attention, FORWARD)
STAGED_BY_IF(attention_backward, RnAttention, !attends_in_pairs(device, a), stage_attention, BACKWARD)
STAGED_BY(ctc, RnFullSum, stage_full_sum, rn_float_kernels(device)->ctc, chain_floats)
STAGED_BY(hmm, RnFullSum, stage_full_sum, rn_float_kernels(device)->hmm, chain_floats)
STAGED_BY(transducer, RnFullSum, stage_full_sum, rn_float_kernels(device)->transducer, lattice_floats)

void rn_stage_sequence_kernels(RnKernels *kernels) {
    kernels->batch_norm = any_batch_norm;
    kernels->batch_norm_backward = any_batch_norm_backward;
    kernels->matmul = any_matmul;
    kernels->conv = any_conv;
    kernels->conv_backward_input = any_conv_backward_input;
    kernels->conv_backward_filter = any_conv_backward_filter;
    kernels->pool = any_pool;
    kernels->pool_backward = any_pool_backward;
    kernels->attention = any_attention;
    kernels->attention_backward = any_attention_backward;
    kernels->ctc = any_ctc;
    kernels->hmm = any_hmm;
    kernels->transducer = any_transducer;
}
