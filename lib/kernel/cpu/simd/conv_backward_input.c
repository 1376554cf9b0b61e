/* The gradient of a convolution's input: dy times the filter gives patches, which are added to the rows they cover. */
#include "kernel/cpu/conv_lines.h"

/* The filter as [outs, patch]. */
static void pack_backward_filter(const RnConvJob *job, RnRange channels) {
    const int64_t ins = job->shape.ins, outs = job->shape.outs, taps = job->shape.taps, patch = job->shape.patch;
    for (int64_t channel = channels.begin; patch > 0 && channel < channels.end; channel++) {
        const int64_t group = channel / outs, out = channel % outs;
        rn_vec_store(rn_conv_packed_at(job, group, out, (patch - 1) / RN_LANES * RN_LANES), rn_vec_zero());
        for (int64_t column = 0, tap = 0, in = 0, count; column < patch; column += count) {
            const float *from = job->shape.call->filter + channel * patch + in * taps + tap;
            float *to = rn_conv_packed_at(job, group, out, column);
            count = RN_MIN(RN_PANEL - column % RN_PANEL, ins - in);
            for (int64_t i = 0; i < count; i++)
                to[i] = from[i * taps];
            in = in + count < ins ? in + count : 0;
            tap += in == 0;
        }
    }
}

/* Clears dx's rows from *cleared up to `end`, unless it is added to. */
static void clear_rows(const RnConvShape *s, int64_t *cleared, int64_t end) {
    const int64_t width = s->in_places * s->call->in_channels;
    if (!s->call->dx.add && end > *cleared)
        memset(s->call->dx.data + *cleared * width, 0, (size_t)((end - *cleared) * width) * sizeof(float));
    *cleared = RN_MAX(*cleared, end);
}

/* Multiplies dx's rows from *finished up to `end` by the factor, if there is one. */
static void finish_rows(const RnConvShape *s, int64_t *finished, int64_t end) {
    const int64_t width = s->in_places * s->call->in_channels;
    const float *factor = s->call->epilogue.factor;
    float *dx = s->call->dx.data;
    for (int64_t i = *finished * width, left; factor && (left = end * width - i) > 0; i += RN_LANES)
        rn_vec_store_part(dx + i, rn_vec_load_part(dx + i, left) * rn_vec_load_part(factor + i, left), left);
    *finished = RN_MAX(*finished, end);
}

static void spread_patches(const RnConvJob *job, int64_t first, int64_t end, RnRange rows) {
    const RnConvShape *s = &job->shape;
    const RnConv *call = s->call;
    for (int64_t group = 0; group < call->groups; group++) {
        const RnPatches patches = rn_conv_patches(job, rows.piece, first, end, group);
        const RnBlockProduct block = {
            .m = patches.count,
            .a = call->dy + first * call->out_channels + group * s->outs,
            .a_stride = call->out_channels,
            .y = {patches.data, false},
            .y_stride = s->patch_stride,
            .upcoming = {rn_conv_upcoming_dy(job, first + patches.count)},
        };
        RN_PER_ISA(multiply_by_filter)(job, group, block, NULL);
        RN_PER_ISA(scatter_patches)(s, patches, rows);
    }
}

/* The gradient of some rows of one sequence, from the patches that reach into them. Returns the end of those rows that
 * were not taken over. */
static int64_t spread_to_rows(const RnConvJob *job, int64_t sequence, RnRange rows, RnClaim *claim) {
    const RnConvShape *s = &job->shape;
    const RnWindow *window = &s->call->window;
    const RnWindowAxis time = s->axis[0];
    const int64_t origin = window->in->offsets[sequence] - time.pad, reach = (time.taps - 1) * time.dilation;
    const int64_t start = window->out->offsets[sequence] * s->out_places,
                  frames = rn_layout_length(window->out, sequence);
    const int64_t first_frame = rn_divide_up(RN_MAX(0, rows.begin - origin - reach), time.stride);
    int64_t cleared = rows.begin, finished = rows.begin;
    for (int64_t first = first_frame * s->out_places;; first += job->batch) {
        const int64_t last_frame = (first + job->batch - 1) / RN_MAX(s->out_places, 1);
        const int64_t wanted = RN_MIN(rows.end, origin + last_frame * time.stride + reach + 1);
        const int64_t granted = rn_claim_up_to(claim, wanted);
        rows.end = granted < wanted ? granted : rows.end;
        const int64_t end = RN_MIN(frames, rn_divide_up(RN_MAX(0, rows.end - origin), time.stride)) * s->out_places;
        if (first >= end)
            break;
        finish_rows(s, &finished, RN_MIN(cleared, origin + first / s->out_places * time.stride));
        clear_rows(s, &cleared, granted);
        spread_patches(job, start + first, start + end, rows);
    }
    rows.end = rn_claim_up_to(claim, rows.end);
    clear_rows(s, &cleared, rows.end);
    finish_rows(s, &finished, rows.end);
    return rows.end;
}

/* Each piece owns rows of dx. Patches that reach into two pieces are computed by both. */
static void spread(const RnConvJob *job, RnRange rows, RnClaim *claim) {
    const RnLayout *in = job->shape.call->window.in;
    for (int64_t row = rows.begin; rn_claim_up_to(claim, row + 1) > row;) {
        const int64_t sequence = rn_sequence_of_row(in, row);
        row = spread_to_rows(job, sequence, (RnRange){row, RN_MIN(rows.end, in->offsets[sequence + 1]), rows.piece},
                             claim);
    }
}

void RN_PER_ISA(conv_backward_input)(RnDevice *device, const RnConv *call) {
    const RnConvShape shape = rn_conv_shape(call), *s = &shape;
    RnConvJob job = {shape, .k = s->outs, .n = s->patch, .pack = pack_backward_filter, .use = spread};
    const int64_t rows = call->window.in->rows;
    if (!call->dx.data || rows * s->in_places == 0)
        return;
    if (rn_is_depthwise(call)) {
        RN_PER_ISA(depthwise_backward_input)(device, s);
    } else if (RN_PER_ISA(suits_mirror)(s)) {
        RN_PER_ISA(mirror_backward_input)(device, s);
    } else if (RN_PER_ISA(suits_sparse)(s)) {
        RN_PER_ISA(sparse_backward_input)(device, s);
    } else if (RN_PER_ISA(suits_mirrored_lines)(s)) {
        RN_PER_ISA(mirrored_lines_backward_input)(device, s);
    } else {
        RN_PER_ISA(run_conv_products)(device, &job, rows, rn_conv_positions(s) * rn_conv_position_cost(s) / rows);
    }
}
