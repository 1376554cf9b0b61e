/* The kernels that map elements. Threads share out elements rather than rows, so that one long row is split too. */
#include "kernel/cpu/simd/rows.h"
#include "kernel/cpu/vec_typed.h"
#include "kernel/strides.h"

#include <assert.h>

RN_INLINE void map_span(RnUnaryOp op, RnDtype dtype, const RnUnary a, RnRange span) {
    RN_FOR_RUNS (run, span, a.columns)
        for (int64_t i = 0; i < run.count; i += RN_LANES) {
            const int64_t at = run.at + i, left = run.count - i;
            const RnVec factor = a.scale * rn_vec_dropout(&a.dropout, run.row, run.column + i, a.columns);
            RnVec slope;
            const RnVec value = rn_vec_apply(op, rn_vec_get(a.x, dtype, at, left), &slope);
            if (a.y.data)
                rn_vec_set(a.y, dtype, at, rn_vec_fma(value, factor, rn_vec_splat(a.shift)), left);
            if (a.slope)
                rn_vec_set((RnTarget){a.slope, false}, dtype, at, slope * factor, left);
        }
}

static void unary_span(const void *context, RnRange span) {
    const RnUnary *a = context;
    if (a->dtype == RN_BF16)
        map_span(RN_IDENTITY, RN_BF16, *a, span);
    else
        RN_FOR_UNARY_OP(a->op, map_span, RN_F32, *a, span);
}

/* bfloat16 is staged, but for scaling and dropout. */
void RN_PER_ISA(unary)(RnDevice *device, const RnUnary *a) {
    assert(a->dtype != RN_BF16 || a->op == RN_IDENTITY);
    RnUnary flat = *a;
    if (!a->dropout.threshold || !a->dropout.shared)
        flat.columns *= a->rows;
    rn_parallel_for(device, a->rows * a->columns, a->op <= RN_RELU ? 1 : 4, unary_span, &flat);
}

RN_INLINE RnVec one_where(RnMask mask) {
    return rn_vec_select(mask, rn_vec_splat(1), rn_vec_zero());
}

RN_INLINE RnVec combine(RnBinaryOp op, RnVec a, RnVec b) {
    switch (op) {
    case RN_ADD:
        return a + b;
    case RN_SUBTRACT:
        return a - b;
    case RN_MULTIPLY:
        return a * b;
    case RN_DIVIDE:
        return a / b;
    case RN_MAXIMUM:
        return rn_vec_max_or_nan(a, b);
    case RN_MINIMUM:
        return rn_vec_min_or_nan(a, b);
    case RN_POWER:
        for (int i = 0; i < RN_LANES; i++)
            a[i] = powf(a[i], b[i]);
        return a;
    case RN_LESS:
        return one_where(rn_vec_less(a, b));
    case RN_LESS_EQUAL:
        return one_where(rn_vec_less_equal(a, b));
    case RN_EQUAL:
        return one_where(rn_vec_equal(a, b));
    case RN_NOT_EQUAL:
        return 1 - one_where(rn_vec_equal(a, b));
    default:
        return rn_vec_select(rn_vec_equal(b, rn_vec_zero()), rn_vec_zero(), a);
    }
}

RN_INLINE RnVec load_operand(RnOperand x, RnRowPiece run, int64_t i) {
    if (!x.data)
        return rn_vec_splat(x.constant);
    const float *row = x.data + run.row * x.row_stride;
    return x.column_stride ? rn_vec_load_part(row + run.column + i, run.count - i) : rn_vec_splat(*row);
}

RN_INLINE void combine_span(RnBinaryOp op, const RnBinary a, RnRange span) {
    RN_FOR_RUNS (run, span, a.columns)
        for (int64_t i = 0; i < run.count; i += RN_LANES)
            rn_vec_put(a.y, run.at + i, combine(op, load_operand(a.a, run, i), load_operand(a.b, run, i)),
                       run.count - i);
}

static void binary_span(const void *context, RnRange span) {
    const RnBinary *a = context;
    if (a->op == RN_ADD)
        combine_span(RN_ADD, *a, span);
    else if (a->op == RN_MULTIPLY)
        combine_span(RN_MULTIPLY, *a, span);
    else
        combine_span(a->op, *a, span);
}

/* Narrow rows would leave most lanes idle, so a block of them becomes one run, with its operands written out. */
enum { NARROW = 2 * RN_LANES, BLOCK = 1024 };

static RnOperand write_out(RnOperand x, int64_t first_row, int64_t rows, int64_t columns, float *block, bool is_stale) {
    if (rn_operand_flatten(&x, columns))
        return (RnOperand){x.data ? x.data + first_row * x.row_stride : NULL, 0, x.column_stride, x.constant};
    for (int64_t r = 0; (is_stale || x.row_stride) && r < rows; r++)
        for (int64_t i = 0; i < columns; i += RN_LANES)
            rn_vec_store(block + r * columns + i, load_operand(x, (RnRowPiece){0, first_row + r, 0, columns}, i));
    return (RnOperand){block, 0, 1, 0};
}

static void narrow_binary_span(const void *context, RnRange span) {
    const RnBinary *a = context;
    float blocks[2][BLOCK + RN_LANES];
    for (int64_t row = span.begin; row < span.end; row += BLOCK / a->columns) {
        const int64_t rows = RN_MIN(BLOCK / a->columns, span.end - row), count = rows * a->columns;
        RnBinary block = {a->op, 1, count, .y = rn_target_at(a->y, row * a->columns)};
        block.a = write_out(a->a, row, rows, a->columns, blocks[0], row == span.begin);
        block.b = write_out(a->b, row, rows, a->columns, blocks[1], row == span.begin);
        binary_span(&block, (RnRange){0, count, 0});
    }
}

void RN_PER_ISA(binary)(RnDevice *device, const RnBinary *a) {
    const RnBinary plain = rn_binary_simplify(a);
    if (!a->y.data || a->columns == 0)
        return;
    if (plain.rows > 1 && plain.columns < NARROW)
        rn_parallel_for(device, plain.rows, plain.columns, narrow_binary_span, &plain);
    else
        rn_parallel_for(device, a->rows * a->columns, a->op == RN_POWER ? 32 : 1, binary_span, &plain);
}

RN_INLINE void gate_runs(RnDtype dtype, RnUnaryOp first_op, RnUnaryOp second_op, const RnGate a, RnRange span) {
    RN_FOR_RUNS (run, span, a.columns)
        for (int64_t i = 0; i < run.count; i += RN_LANES) {
            const int64_t at = run.at + i, left = run.count - i, pair = at + run.row * a.columns;
            const RnVec factor = rn_vec_dropout(&a.dropout, run.row, run.column + i, a.columns);
            RnVec first_slope, second_slope;
            const RnVec first = rn_vec_apply(first_op, rn_vec_get(a.x, dtype, pair, left), &first_slope);
            const RnVec second = rn_vec_apply(second_op, rn_vec_get(a.x, dtype, pair + a.columns, left), &second_slope);
            if (a.y) {
                rn_vec_set((RnTarget){a.y, false}, dtype, at, first * second * factor, left);
            } else {
                const RnVec dy = rn_vec_get(a.dy, dtype, at, left) * factor;
                rn_vec_set(a.dx, dtype, pair, dy * first_slope * second, left);
                rn_vec_set(a.dx, dtype, pair + a.columns, dy * first * second_slope, left);
            }
        }
}

/* Backward if there is no y. The GLU and SwiGLU have copies of their own. */
static void gate_span(const void *context, RnRange span) {
    const RnGate *a = context;
    if (a->first == RN_IDENTITY && a->second == RN_SIGMOID)
        RN_FOR_DTYPE(a->dtype, gate_runs, RN_IDENTITY, RN_SIGMOID, *a, span);
    else if (a->first == RN_SWISH && a->second == RN_IDENTITY)
        RN_FOR_DTYPE(a->dtype, gate_runs, RN_SWISH, RN_IDENTITY, *a, span);
    else
        RN_FOR_DTYPE(a->dtype, gate_runs, a->first, a->second, *a, span);
}

void RN_PER_ISA(gate)(RnDevice *device, const RnGate *a) {
    rn_parallel_for(device, a->rows * a->columns, 4, gate_span, a);
}

void RN_PER_ISA(gate_backward)(RnDevice *device, const RnGate *a) {
    RnGate backward = *a;
    backward.y = NULL;
    if (a->dx.data)
        RN_PER_ISA(gate)(device, &backward);
}

enum { ROTATE_TILE = 256 };

/* Elements `first` to `first + count` of every part of one row. */
RN_INLINE void rotate_tile(RnDtype dtype, const RnRotate a, int64_t row, int64_t first, int64_t count) {
    const float *angles = a.table + a.positions[row] * a.dim + first / 2, sign = a.inverse ? -1.0f : 1.0f;
    float sines[ROTATE_TILE], cosines[ROTATE_TILE];
    for (int64_t i = 0; i < count / 2; i++) {
        sines[2 * i] = -sign * angles[i];
        sines[2 * i + 1] = sign * angles[i];
        cosines[2 * i] = cosines[2 * i + 1] = angles[a.dim / 2 + i];
    }
    for (int64_t head = row * a.heads; head < (row + 1) * a.heads; head++)
        for (int64_t part = 0; part < a.parts; part++) {
            const int64_t at = head * a.head_stride + part * a.dim + first;
            for (int64_t i = 0, left; (left = count - i) > 0; i += RN_LANES) {
                const RnVec x = rn_vec_get(a.x, dtype, at + i, left), sine = rn_vec_load_part(sines + i, left);
                const RnVec turned = rn_vec_fma(x, rn_vec_load_part(cosines + i, left), rn_vec_swap_pairs(x) * sine);
                rn_vec_set((RnTarget){a.x, false}, dtype, at + i, turned, left);
            }
        }
}

static void rotate_span(const void *context, RnRange span) {
    const RnRotate *a = context;
    for (int64_t row = span.begin; row < span.end; row++)
        for (int64_t first = 0; first < a->dim; first += ROTATE_TILE)
            RN_FOR_DTYPE(a->dtype, rotate_tile, *a, row, first, RN_MIN(a->dim - first, ROTATE_TILE));
}

void RN_PER_ISA(rotate)(RnDevice *device, const RnRotate *a) {
    rn_parallel_for(device, a->rows, a->heads * a->parts * a->dim, rotate_span, a);
}
