/* The epilogue of products and convolutions. */
#include "kernel/cpu/product.h"

RN_INLINE void finish_with(RnUnaryOp activation, const RnFinish *finish, const float *sums, int64_t stride,
                           int64_t rows, int64_t columns) {
    /* Copies, which the compiler knows that the stores leave alone. */
    const RnFinish f = *finish;
    const RnEpilogue e = *finish->epilogue;
    const RnVec scale = rn_vec_splat(e.scale != 0 ? e.scale : 1);
    for (int64_t r = 0; r < rows; r++) {
        for (int64_t c = 0; c < columns; c += RN_LANES) {
            const int64_t count = columns - c, row = f.row + r, column = f.column + c, at = row * f.stride + column;
            RnVec value = rn_vec_load_part(sums + r * stride + c, count), slope, factor = scale;
            if (e.bias)
                value += rn_vec_load_part(e.bias + column, count);
            value = rn_vec_apply(activation, value, &slope);
            if (e.dropout.threshold)
                factor *= rn_vec_dropout(&e.dropout, row, column, f.columns);
            if (e.factor)
                factor *= rn_vec_load_part(e.factor + at, count);
            value *= factor;
            if (e.residual)
                value += rn_vec_load_part(e.residual + at, count);
            if (e.slope)
                rn_vec_store_part(e.slope + at, slope * factor, count);
            rn_vec_put(f.y, at, value, count);
        }
    }
}

void RN_PER_ISA(finish_block)(const RnFinish *finish, const float *sums, int64_t stride, int64_t rows,
                              int64_t columns) {
    RN_FOR_UNARY_OP(finish->epilogue->activation, finish_with, finish, sums, stride, rows, columns);
}
