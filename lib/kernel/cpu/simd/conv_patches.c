/* Moves patches between a convolution's input and the rows of a matrix. */
#include "kernel/cpu/conv.h"

/* The taps of one axis that are not padding, and what the first of all taps would read. */
typedef struct {
    int64_t begin, end, origin;
} Taps;

/* Only indices from `low` up to `high` count. */
RN_INLINE Taps taps_inside(const RnWindowAxis *axis, int64_t origin, int64_t low, int64_t high) {
    Taps taps = {0, axis->taps, origin};
    if (origin < low)
        taps.begin = RN_MIN(axis->taps, rn_divide_up(low - origin, axis->dilation));
    if (origin + (axis->taps - 1) * axis->dilation >= high)
        taps.end = origin < high ? rn_divide_up(high - origin, axis->dilation) : 0;
    return taps;
}

RN_INLINE Taps taps_of_place(const RnWindowAxis *axis, int64_t place) {
    return taps_inside(axis, place * axis->stride - axis->pad, 0, axis->in_size);
}

RN_INLINE bool are_all(Taps taps, const RnWindowAxis *axis) {
    return taps.begin == 0 && taps.end == axis->taps;
}

RN_INLINE void move_run(bool scatter, const RnConv *call, int64_t at, float *patch, int64_t count) {
    const float *from = scatter ? patch : call->x + at;
    const RnTarget to = {scatter ? call->dx.data + at : patch, scatter};
    int64_t i = 0;
    for (; i + RN_LANES <= count; i += RN_LANES)
        rn_vec_put(to, i, rn_vec_load(from + i), RN_LANES);
    if (i < count)
        rn_vec_put(to, i, rn_vec_load_part(from + i, count - i), count - i);
}

/* Moves the taps along one axis. Their channels lie `step` apart in the input from `at` on, and `ins` in the patch. */
RN_INLINE void move_line(bool scatter, const RnConv *call, Taps taps, int64_t at, int64_t step, float *patch,
                         int64_t ins) {
    if (step == ins && taps.begin < taps.end) {
        move_run(scatter, call, at + taps.begin * ins, patch + taps.begin * ins, (taps.end - taps.begin) * ins);
        return;
    }
    for (int64_t tap = taps.begin; tap < taps.end; tap++)
        move_run(scatter, call, at + tap * step, patch + tap * ins, ins);
}

RN_INLINE void move_patch(bool scatter, const RnConvShape *s, const RnConv *call, int64_t channel, const Taps taps[3],
                          float *patch) {
    const RnWindowAxis *axis = s->axis;
    const int64_t channels = call->in_channels;
    if (!scatter) {
        const bool whole = are_all(taps[0], &axis[0]) && are_all(taps[1], &axis[1]) && are_all(taps[2], &axis[2]);
        for (int64_t i = whole ? s->patch / RN_LANES * RN_LANES : 0; i < s->patch; i += RN_LANES)
            rn_vec_store(patch + i, rn_vec_zero());
    }
    if (s->in_places == 1 && s->taps == axis[0].taps) {
        if (taps[1].begin < taps[1].end && taps[2].begin < taps[2].end)
            move_line(scatter, call, taps[0], taps[0].origin * channels + channel, axis[0].dilation * channels, patch,
                      s->ins);
        return;
    }
    for (int64_t i = taps[0].begin; i < taps[0].end; i++) {
        const int64_t row = taps[0].origin + i * axis[0].dilation;
        for (int64_t j = taps[1].begin; j < taps[1].end; j++) {
            const int64_t line = row * axis[1].in_size + taps[1].origin + j * axis[1].dilation;
            move_line(scatter, call, taps[2], (line * axis[2].in_size + taps[2].origin) * channels + channel,
                      axis[2].dilation * channels, patch + (i * axis[1].taps + j) * axis[2].taps * s->ins, s->ins);
        }
    }
}

RN_INLINE void move_patches(bool scatter, const RnConvShape *shape, RnPatches patches, RnSpan rows) {
    /* Copies, which the compiler knows that the stores leave alone. */
    const RnConvShape s = *shape;
    const RnConv call = *shape->call;
    const int32_t *in = call.window.in->offsets, *out = call.window.out->offsets;
    int64_t row = patches.first / s.out_places, sequence = rn_sequence_of_row(call.window.out, row);
    int64_t outer = patches.first % s.out_places / s.axis[2].out_size, inner = patches.first % s.axis[2].out_size;
    for (int64_t done = 0; done < patches.count; inner = 0) {
        while (out[sequence + 1] <= row)
            sequence++;
        const int64_t origin = in[sequence] + (row - out[sequence]) * s.axis[0].stride - s.axis[0].pad;
        Taps taps[3] = {
            taps_inside(&s.axis[0], origin, RN_MAX(rows.begin, in[sequence]), RN_MIN(rows.end, in[sequence + 1])),
            taps_of_place(&s.axis[1], outer),
        };
        for (; inner < s.axis[2].out_size && done < patches.count; inner++, done++) {
            taps[2] = taps_of_place(&s.axis[2], inner);
            move_patch(scatter, &s, &call, patches.group * s.ins, taps, patches.data + done * s.patch_stride);
        }
        if (++outer == s.axis[1].out_size) {
            outer = 0;
            row++;
        }
    }
}

void RN_PER_ISA(gather_patches)(const RnConvShape *shape, RnPatches patches) {
    move_patches(false, shape, patches, (RnSpan){.end = shape->call->window.in->rows});
}

void RN_PER_ISA(scatter_patches)(const RnConvShape *shape, RnPatches patches, RnSpan rows) {
    move_patches(true, shape, patches, rows);
}
