/* Moving elements from or to bfloat16. */
#include "kernel/cpu/vec_typed.h"
#include "kernel/strides.h"

RN_INLINE void convert_as(RnDtype to_dtype, RnDtype from_dtype, RnTarget to, const float *from, int64_t count) {
    enum { AHEAD = 2048 }; /* elements. The hardware's own prefetching stops at each page's end. */
    int64_t i = 0;
    for (; i + RN_LANES <= count; i += RN_LANES) {
        __builtin_prefetch(rn_elements_from(from, from_dtype, i + AHEAD), 0, 2);
        __builtin_prefetch(rn_elements_from(to.data, to_dtype, i + AHEAD), 1, 2);
        rn_vec_set(to, to_dtype, i, rn_vec_get(from, from_dtype, i, RN_LANES), RN_LANES);
    }
    if (i < count)
        rn_vec_set(to, to_dtype, i, rn_vec_get(from, from_dtype, i, count - i), count - i);
}

RN_INLINE void convert(RnTarget to, RnDtype to_dtype, const float *from, RnDtype from_dtype, int64_t count) {
    if (to_dtype != RN_BF16)
        convert_as(RN_F32, RN_BF16, to, from, count);
    else if (from_dtype != RN_BF16)
        convert_as(RN_BF16, RN_F32, to, from, count);
    else if (to.add)
        convert_as(RN_BF16, RN_BF16, to, from, count);
    else
        memcpy(to.data, from, (size_t)count * sizeof(RnBfloat16));
}

static void set_one(RnTarget to, RnDtype dtype, int64_t at, float value) {
    rn_element_set(to.data, dtype, at, to.add ? rn_element_get(to.data, dtype, at) + value : value);
}

RN_INLINE void copy_run(const RnCopy *a, int64_t from, int64_t to, int64_t count) {
    if (a->from_stride[3] == 1 && a->to_stride[3] == 1) {
        const RnTarget target = {rn_elements_from(a->to.data, a->to_dtype, to), a->to.add};
        convert(target, a->to_dtype, rn_elements_from(a->from, a->from_dtype, from), a->from_dtype, count);
        return;
    }
    for (int64_t i = 0; i < count; i++)
        set_one(a->to, a->to_dtype, to + i * a->to_stride[3],
                rn_element_get(a->from, a->from_dtype, from + i * a->from_stride[3]));
}

/* The items are the elements, so that threads divide a block as the kernels that read it next do. */
static void copy_span(const void *context, RnRange span) {
    const RnCopy own = *(const RnCopy *)context, *a = &own;
    int64_t index[4];
    for (int64_t axis = 3, rest = span.begin; axis >= 0; rest /= a->size[axis--])
        index[axis] = rest % a->size[axis];
    for (int64_t done = span.begin; done < span.end;) {
        int64_t from = 0, to = 0;
        for (int axis = 0; axis < 4; axis++) {
            from += index[axis] * a->from_stride[axis];
            to += index[axis] * a->to_stride[axis];
        }
        const int64_t count = RN_MIN(a->size[3] - index[3], span.end - done);
        copy_run(a, from, to, count);
        done += count;
        index[3] = 0;
        for (int axis = 2; axis >= 0 && ++index[axis] == a->size[axis]; axis--)
            index[axis] = 0;
    }
}

void RN_PER_ISA(copy_bfloat16)(RnDevice *device, const RnCopy *a) {
    const RnCopy plain = rn_copy_simplify(a);
    if (a->to.data)
        rn_parallel_for(device, a->size[0] * a->size[1] * a->size[2] * a->size[3], 2, copy_span, &plain);
}

static void gather_span(const void *context, RnRange span) {
    const RnGather *a = context;
    for (int64_t r = span.begin; r < span.end; r++) {
        const RnTarget row = {rn_elements_from(a->y.data, a->y_dtype, r * a->columns), a->y.add};
        if (a->index[r] >= 0)
            convert(row, a->y_dtype, rn_elements_from(a->x, a->x_dtype, a->index[r] * a->columns), a->x_dtype,
                    a->columns);
        else
            for (int64_t c = 0; c < a->columns; c++)
                set_one(row, a->y_dtype, c, a->fill);
    }
}

void RN_PER_ISA(gather_bfloat16)(RnDevice *device, const RnGather *a) {
    if (a->y.data && a->columns > 0)
        rn_parallel_for(device, a->rows, a->columns + RN_LANES, gather_span, a);
}
