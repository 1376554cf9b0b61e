/* The epilogue of products and convolutions. */
#include "kernel/cpu/product.h"
#include "kernel/cpu/vec_bfloat16.h"
#include "kernel/cpu/vec_typed.h"

RN_INLINE RnVec biased(const RnEpilogue *e, const float *sums, int64_t column, int64_t count) {
    const RnVec sum = rn_vec_load_part(sums, count);
    return e->bias ? sum + rn_vec_load_part(e->bias + column, count) : sum;
}

/* Stores `count` elements of each vector, which is all of them unless there is one vector. */
typedef void Store(int vectors, float *array, int64_t at, const RnVec *values, int64_t count);

RN_INLINE void store_floats(int vectors, float *array, int64_t at, const RnVec *values, int64_t count) {
    RN_FOR_VECTORS (v, vectors)
        rn_vec_store_part(array + at + v * RN_LANES, values[v], count);
}

RN_INLINE void finish_vectors(int vectors, int64_t first, int64_t count, RnUnaryOp activation, RnDtype dtype,
                              Store *store, const RnLastStep *f, const RnEpilogue *e, const float *sums, int64_t row) {
    const int64_t column = f->column + first, at = row * f->stride + column;
    RnVec value[RN_BUNDLE], slope[RN_BUNDLE], factor[RN_BUNDLE];
    RN_FOR_VECTORS (v, vectors)
        value[v] = biased(e, sums + first + v * RN_LANES, column + v * RN_LANES, count);
    rn_vecs_apply(activation, vectors, value, value, slope, e->slope != NULL);
    RN_FOR_VECTORS (v, vectors)
        factor[v] = rn_vec_splat(e->scale);
    if (e->dropout.threshold) {
        const uint32_t index = rn_dropout_index(&e->dropout, row, column, f->columns);
        RN_FOR_VECTORS (v, vectors)
            factor[v] = rn_vec_keep_from(&e->dropout, index, v * RN_LANES, e->scale * e->dropout.scale);
    }
    if (e->factor)
        RN_FOR_VECTORS (v, vectors)
            factor[v] *= rn_vec_get(e->factor, dtype, at + v * RN_LANES, count);
    RN_FOR_VECTORS (v, vectors)
        value[v] *= factor[v];
    if (e->residual)
        RN_FOR_VECTORS (v, vectors)
            value[v] += rn_vec_get(e->residual, dtype, at + v * RN_LANES, count);
    if (e->slope) {
        RN_FOR_VECTORS (v, vectors)
            slope[v] *= factor[v];
        store(vectors, e->slope, at, slope, count);
    }
    if (f->y.add)
        RN_FOR_VECTORS (v, vectors)
            value[v] += rn_vec_get(f->y.data, dtype, at + v * RN_LANES, count);
    store(vectors, f->y.data, at, value, count);
}

RN_INLINE void finish_with(RnUnaryOp activation, RnDtype dtype, Store *store, const RnLastStep *finish,
                           const float *sums, int64_t stride, int64_t rows, int64_t columns) {
    /* Copies, which the compiler knows that the stores leave alone. */
    const RnLastStep f = *finish;
    RnEpilogue e = *finish->epilogue;
    e.scale = e.scale != 0 ? e.scale : 1;
    for (int64_t r = 0; r < rows; r++)
        RN_IN_BUNDLES_FOR(activation, columns, finish_vectors, activation, dtype, store, &f, &e, sums + r * stride,
                          f.row + r);
}

void RN_PER_ISA(finish_block)(const RnLastStep *finish, const float *sums, int64_t stride, int64_t rows,
                              int64_t columns) {
    RN_FOR_UNARY_OP(finish->epilogue->activation, finish_with, RN_F32, store_floats, finish, sums, stride, rows,
                    columns);
}

#ifdef RN_BFLOAT16
RN_BFLOAT16 RN_INLINE void store_rounded(int vectors, float *array, int64_t at, const RnVec *values, int64_t count) {
    RnBfloat16 *to = (RnBfloat16 *)array + at;
    RN_UNROLL
    for (int v = 0; v < vectors; v += 2) {
        const bool has_second = v + 1 < vectors;
        const RnVec pairs = rn_pairs_of_neighbours(values[v], values[v + has_second]);
        RnHalves first;
        memcpy(&first, &pairs, sizeof first);
        if (has_second)
            memcpy(to + v * RN_LANES, &pairs, sizeof pairs);
        else
            rn_halves_store_few(to + v * RN_LANES, first, RN_MIN(count, RN_LANES));
    }
}

RN_BFLOAT16 void RN_PER_ISA(finish_block_in_bfloat16)(const RnLastStep *finish, const float *sums, int64_t stride,
                                                      int64_t rows, int64_t columns) {
    RN_FOR_UNARY_OP(finish->epilogue->activation, finish_with, RN_BF16, store_rounded, finish, sums, stride, rows,
                    columns);
}
#endif
