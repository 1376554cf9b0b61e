/* A convolution's forward pass. */
#include "kernel/cpu/conv_lines.h"

enum { NARROW_BATCH = 8 };

/* RN_LANES weights from `p` on, each as a vector over the group's output channels from `column` on. */
RN_INLINE void load_weights(const RnConvShape *s, int64_t group, int64_t column, int64_t p, RnVec *square) {
    const int64_t outs = s->outs, patch = s->patch;
    const float *from = s->call->filter + (group * outs + column) * patch + p;
    RN_UNROLL
    for (int i = 0; i < RN_LANES; i++)
        square[i] = column + i < outs ? rn_vec_load_part(from + i * patch, patch - p) : rn_vec_zero();
    rn_vec_transpose(square);
}

/* One vector's width of the [patch, outs] matrix. */
static void pack_forward_columns(const RnConvJob *job, int64_t group, int64_t column) {
    const int64_t ins = job->shape.ins, taps = job->shape.taps, patch = job->shape.patch;
    float *to = rn_conv_packed_at(job, group, 0, column);
    for (int64_t p = 0, in = 0, tap = 0; p < patch; p += RN_LANES) {
        RnVec square[RN_LANES];
        load_weights(&job->shape, group, column, p, square);
        for (int i = 0; i < RN_MIN(RN_LANES, patch - p); i++) {
            rn_vec_store(to + (tap * ins + in) * RN_PANEL, square[i]);
            tap = tap + 1 < taps ? tap + 1 : 0;
            in += tap == 0;
        }
    }
}

static void pack_forward_filter(const RnConvJob *job, RnRange channels) {
    const int64_t outs = job->shape.outs;
    for (int64_t channel = channels.begin; channel < channels.end; channel++)
        if (channel % outs % RN_LANES == 0)
            pack_forward_columns(job, channel / outs, channel % outs);
}

static void convolve(const RnConvJob *job, RnRange positions, RnClaim *claim) {
    const RnConv *call = job->shape.call;
    for (int64_t first = positions.begin, end; (end = rn_claim_up_to(claim, first + job->batch)) > first; first = end) {
        for (int64_t group = 0; group < call->groups; group++) {
            const RnPatches patches = rn_conv_patches(job, positions.piece, first, end, group);
            const RnUpcoming inputs = RN_PER_ISA(gather_patches)(&job->shape, patches);
            RnLastStep finish = {&call->epilogue, call->y, call->out_channels, call->out_channels, first, 0};
            const RnBlockProduct block = {
                .m = patches.count, .a = patches.data, .a_stride = job->shape.patch_stride, .upcoming = {inputs}};
            RN_PER_ISA(multiply_by_filter)(job, group, block, &finish);
        }
    }
}

/* With very few outputs a tile would be mostly empty, so vectors run along the patch instead. */
static bool is_narrow(const RnConvShape *s) {
    return s->outs <= RN_LANES / 4 && s->patch >= 4 * RN_LANES && s->call->groups == 1;
}

void RN_PER_ISA(pack_filter_rows)(const RnConvJob *job, RnRange channels) {
    const RnConvShape *s = &job->shape;
    for (int64_t out = channels.begin; out < channels.end; out++) {
        float *to = job->filter + out * s->patch_stride;
        memset(to + s->patch, 0, (size_t)(s->patch_stride - s->patch) * sizeof *to);
        for (int64_t tap = 0; tap < s->taps; tap++)
            for (int64_t in = 0; in < s->ins; in++)
                to[tap * s->ins + in] = s->call->filter[out * s->patch + in * s->taps + tap];
    }
}

/* NARROW_BATCH patches by one output, into a column of sums. */
static void multiply_narrow(const float *const *patches, const float *weights, int64_t size, float *sums) {
    RnVec parts[NARROW_BATCH] = {0};
    int64_t p = 0;
    for (; p + RN_LANES <= size; p += RN_LANES) {
        RN_UNROLL
        for (int i = 0; i < NARROW_BATCH; i++)
            parts[i] = rn_vec_fma(rn_vec_load(weights + p), rn_vec_load(patches[i] + p), parts[i]);
    }
    RN_UNROLL
    for (int i = 0; i < NARROW_BATCH; i++) {
        if (p < size)
            parts[i] = rn_vec_fma(rn_vec_load(weights + p), rn_vec_load_few(patches[i] + p, (int)(size - p)), parts[i]);
        sums[i * RN_LANES] = rn_vec_sum(parts[i]);
    }
}

static void convolve_narrow(const RnConvJob *job, RnRange positions, RnClaim *claim) {
    const RnConvShape *s = &job->shape;
    for (int64_t first = positions.begin, end; (end = rn_claim_up_to(claim, first + NARROW_BATCH)) > first;
         first = end) {
        const float *patches[NARROW_BATCH];
        RN_PER_ISA(find_patches)(s, rn_conv_patches(job, positions.piece, first, end, 0), patches);
        for (int64_t i = end - first; i < NARROW_BATCH; i++)
            patches[i] = patches[0];
        float sums[NARROW_BATCH * RN_LANES];
        for (int64_t out = 0; out < s->outs; out++)
            multiply_narrow(patches, job->filter + out * s->patch_stride, s->patch, sums + out);
        const RnLastStep finish = {&s->call->epilogue, s->call->y, s->outs, s->outs, first, 0};
        RN_PER_ISA(finish_block)(&finish, sums, RN_LANES, end - first, s->outs);
    }
}

void RN_PER_ISA(conv)(RnDevice *device, const RnConv *call) {
    const RnConvShape s = rn_conv_shape(call);
    if (!call->y.data || rn_conv_positions(&s) == 0)
        return;
    if (rn_is_depthwise(call)) {
        RN_PER_ISA(depthwise)(device, &s);
    } else if (is_narrow(&s)) {
        RnConvJob job = {s, .batch = NARROW_BATCH, .pack = RN_PER_ISA(pack_filter_rows), .use = convolve_narrow};
        RN_PER_ISA(run_with_filter)(device, &job, s.outs * s.patch_stride, rn_conv_positions(&s), s.patch * s.outs);
    } else if (RN_PER_ISA(suits_lines)(&s)) {
        RN_PER_ISA(convolve_lines)(device, &s, pack_forward_filter);
    } else {
        RnConvJob job = {s, .k = s.patch, .n = s.outs, .pack = pack_forward_filter, .use = convolve};
        RN_PER_ISA(run_conv_products)(device, &job, rn_conv_positions(&s), rn_conv_position_cost(&s));
    }
}
