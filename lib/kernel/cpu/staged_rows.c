/* bfloat16 for the kernels that take each row by itself. See stage.h. */
#include "kernel/cpu/stage.h"

static RnRowShape halves(int64_t columns) {
    return rn_dense_rows(RN_BF16, columns);
}

static void staged_scatter(RnDevice *device, const RnScatter *a) {
    for (RnStage s = rn_stage_rows(device, a->rows, a->columns); rn_stage_next(&s);) {
        RnScatter part = *a;
        part.x_dtype = RN_F32;
        part.rows = s.rows.count;
        part.index += s.rows.first;
        part.x = rn_stage_input(&s, s.rows, a->x, halves(a->columns));
        s.kernels->scatter(device, &part);
    }
}

static void staged_unary(RnDevice *device, const RnUnary *a) {
    const RnRowShape shape = halves(a->columns);
    for (RnStage s = rn_stage_rows(device, a->rows, (a->slope ? 2 : 1) * a->columns); rn_stage_next(&s);) {
        float *x = rn_stage_input(&s, s.rows, a->x, shape);
        RnUnary part = *a;
        part.dtype = RN_F32;
        part.rows = s.rows.count;
        part.dropout = rn_dropout_from_row(a->dropout, s.rows.first, a->columns);
        part.x = x;
        part.y = rn_stage_target_over(&s, s.rows, a->y, shape, x);
        part.slope = rn_stage_output(&s, s.rows, a->slope, shape);
        s.kernels->unary(device, &part);
    }
}

static RnOperand stage_operand(RnStage *s, RnOperand x, RnDtype dtype, int64_t columns) {
    const int64_t size = x.column_stride ? columns : 1;
    const RnStagedRows rows = x.row_stride ? s->rows : (RnStagedRows){0, 1};
    x.data = rn_stage_input(s, rows, x.data, (RnRowShape){dtype, x.row_stride, 1, 0, size});
    if (dtype == RN_BF16 && x.row_stride)
        x.row_stride = size;
    return x;
}

static void staged_binary(RnDevice *device, const RnBinary *a) {
    for (RnStage s = rn_stage_rows(device, a->columns ? a->rows : 0, 3 * a->columns); rn_stage_next(&s);) {
        RnBinary part = {.op = a->op, .rows = s.rows.count, .columns = a->columns};
        part.a = stage_operand(&s, a->a, a->a_dtype, a->columns);
        part.b = stage_operand(&s, a->b, a->b_dtype, a->columns);
        part.y = rn_stage_target(&s, s.rows, a->y, rn_dense_rows(a->y_dtype, a->columns));
        s.kernels->binary(device, &part);
    }
}

static RnGate gate_run(RnStage *s, const RnGate *a) {
    RnGate part = *a;
    part.dtype = RN_F32;
    part.rows = s->rows.count;
    part.dropout = rn_dropout_from_row(a->dropout, s->rows.first, a->columns);
    part.x = rn_stage_input(s, s->rows, a->x, halves(2 * a->columns));
    return part;
}

static void staged_gate(RnDevice *device, const RnGate *a) {
    for (RnStage s = rn_stage_rows(device, a->rows, 3 * a->columns); rn_stage_next(&s);) {
        RnGate part = gate_run(&s, a);
        part.y = rn_stage_output(&s, s.rows, a->y, halves(a->columns));
        s.kernels->gate(device, &part);
    }
}

static void staged_gate_backward(RnDevice *device, const RnGate *a) {
    for (RnStage s = rn_stage_rows(device, a->rows, 5 * a->columns); rn_stage_next(&s);) {
        RnGate part = gate_run(&s, a);
        part.dy = rn_stage_input(&s, s.rows, a->dy, halves(a->columns));
        part.dx = rn_stage_target(&s, s.rows, a->dx, halves(2 * a->columns));
        s.kernels->gate_backward(device, &part);
    }
}

static void staged_rotate(RnDevice *device, const RnRotate *a) {
    const RnRowShape turned = {RN_BF16, a->heads * a->head_stride, a->heads, a->head_stride, a->parts * a->dim};
    for (RnStage s = rn_stage_rows(device, a->rows, a->heads * turned.size); rn_stage_next(&s);) {
        RnRotate part = *a;
        part.dtype = RN_F32;
        part.rows = s.rows.count;
        part.head_stride = turned.size;
        part.positions += s.rows.first;
        part.x = rn_stage_input(&s, s.rows, a->x, turned);
        rn_stage_target_over(&s, s.rows, (RnTarget){a->x, false}, turned, part.x);
        s.kernels->rotate(device, &part);
    }
}

static RnLayerNorm layer_norm_run(RnStage *s, const RnLayerNorm *a) {
    RnLayerNorm part = *a;
    part.dtype = RN_F32;
    part.rows = s->rows.count;
    part.x = rn_stage_input(s, s->rows, a->x, halves(a->columns));
    part.statistics = rn_elements_from(a->statistics, RN_F32, 2 * s->rows.first * a->groups);
    return part;
}

static void staged_layer_norm(RnDevice *device, const RnLayerNorm *a) {
    for (RnStage s = rn_stage_rows(device, a->rows, 2 * a->columns); rn_stage_next(&s);) {
        RnLayerNorm part = layer_norm_run(&s, a);
        part.y = rn_stage_output(&s, s.rows, a->y, halves(a->columns));
        s.kernels->layer_norm(device, &part);
    }
}

static void staged_layer_norm_backward(RnDevice *device, const RnLayerNorm *a) {
    for (RnStage s = rn_stage_rows(device, a->rows, 3 * a->columns); rn_stage_next(&s);) {
        RnLayerNorm part = layer_norm_run(&s, a);
        part.dy = rn_stage_input(&s, s.rows, a->dy, halves(a->columns));
        part.dx = rn_stage_target(&s, s.rows, a->dx, halves(a->columns));
        s.kernels->layer_norm_backward(device, &part);
    }
}

static void staged_epilogue_backward(RnDevice *device, const RnEpilogueGradient *a) {
    const RnRowShape shape = {RN_BF16, a->columns + a->padding, 1, 0, a->columns};
    for (RnStage s = rn_stage_rows(device, a->rows, (a->slope ? 2 : 1) * a->columns); rn_stage_next(&s);) {
        float *dy = rn_stage_input(&s, s.rows, a->dy, shape);
        RnEpilogueGradient part = *a;
        part.dtype = RN_F32;
        part.padding = 0;
        part.rows = s.rows.count;
        part.dropout = rn_dropout_from_row(a->dropout, s.rows.first, a->columns);
        part.dy = dy;
        part.slope = rn_stage_input(&s, s.rows, a->slope, shape);
        part.dp = rn_stage_target_over(&s, s.rows, (RnTarget){a->dp, false}, shape, dy).data;
        s.kernels->epilogue_backward(device, &part);
    }
}

static RnCrossEntropy frames_run(RnStage *s, const RnCrossEntropy *a, RnTarget dlogits) {
    const RnRowShape shape = {RN_BF16, a->classes + a->padding, 1, 0, a->classes};
    float *logits = rn_stage_input(s, s->rows, a->logits, shape);
    RnCrossEntropy part = *a;
    part.dtype = RN_F32;
    part.padding = 0;
    part.rows = s->rows.count;
    part.targets += s->rows.first;
    part.losses += s->rows.first;
    part.logits = logits;
    part.dlogits = rn_stage_target_over(s, s->rows, dlogits, shape, logits);
    return part;
}

static void staged_cross_entropy(RnDevice *device, const RnCrossEntropy *a) {
    for (RnStage s = rn_stage_rows(device, a->rows, a->classes); rn_stage_next(&s);) {
        const RnCrossEntropy part = frames_run(&s, a, a->dlogits);
        s.kernels->cross_entropy(device, &part);
    }
}

static void staged_frame_error(RnDevice *device, const RnCrossEntropy *a) {
    for (RnStage s = rn_stage_rows(device, a->rows, a->classes); rn_stage_next(&s);) {
        const RnCrossEntropy part = frames_run(&s, a, (RnTarget){0});
        s.kernels->frame_error(device, &part);
    }
}

/* The vector tables' own gates, rotations, norms, scaling and dropout take bfloat16. */
RN_STAGED_IF(scatter, RnScatter, a->x_dtype == RN_BF16)
RN_STAGED_IF(unary, RnUnary, a->dtype == RN_BF16 && (rn_is_reference(device) || a->op != RN_IDENTITY))
RN_STAGED_IF(binary, RnBinary, a->a_dtype == RN_BF16 || a->b_dtype == RN_BF16 || a->y_dtype == RN_BF16)
RN_STAGED_IF(gate, RnGate, a->dtype == RN_BF16 && rn_is_reference(device))
RN_STAGED_IF(gate_backward, RnGate, a->dtype == RN_BF16 && rn_is_reference(device))
RN_STAGED_IF(rotate, RnRotate, a->dtype == RN_BF16 && rn_is_reference(device))
RN_STAGED_IF(layer_norm, RnLayerNorm, a->dtype == RN_BF16 && rn_is_reference(device))
RN_STAGED_IF(layer_norm_backward, RnLayerNorm, a->dtype == RN_BF16 && rn_is_reference(device))
RN_STAGED_IF(epilogue_backward, RnEpilogueGradient,
             a->dtype == RN_BF16 && (rn_is_reference(device) || a->slope || a->dbias || a->padding))
RN_STAGED_IF(cross_entropy, RnCrossEntropy, a->dtype == RN_BF16)
RN_STAGED_IF(frame_error, RnCrossEntropy, a->dtype == RN_BF16)

void rn_stage_row_kernels(RnKernels *kernels) {
    kernels->scatter = any_scatter;
    kernels->unary = any_unary;
    kernels->binary = any_binary;
    kernels->gate = any_gate;
    kernels->gate_backward = any_gate_backward;
    kernels->rotate = any_rotate;
    kernels->layer_norm = any_layer_norm;
    kernels->layer_norm_backward = any_layer_norm_backward;
    kernels->epilogue_backward = any_epilogue_backward;
    kernels->cross_entropy = any_cross_entropy;
    kernels->frame_error = any_frame_error;
}
