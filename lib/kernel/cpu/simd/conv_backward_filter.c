/* The gradient of a convolution's filter: dy, transposed, times the patches. */
#include "kernel/cpu/conv_lines.h"

enum { MOST_PARTIALS = 4 << 20 }; /* floats */

typedef struct {
    RnConvJob conv;
    bool by_lines, is_sparse;
    int64_t items; /* rows if it is by lines, else positions */
    int position_cuts, channel_cuts;
    float *partials;
    int64_t partial_stride;
} Correlation;

/* Each cut of the positions has sums of its own: [out_channels, patch_stride], then the biases'. */
static int64_t partial_size(const RnConvShape *s) {
    return rn_round_up(s->call->out_channels * (s->patch_stride + 1), RN_LINE);
}

static void correlate_patches(const RnConvJob *job, int piece, RnRange positions, RnConvSums sums) {
    const RnConvShape *s = &job->shape;
    const RnConv *call = s->call;
    float *tiles = rn_conv_scratch(job, piece) + job->batch * s->patch_stride;
    for (int64_t first = positions.begin; first < positions.end; first += job->batch, sums.add = true) {
        for (int64_t channel = sums.channels.begin, end; channel < sums.channels.end; channel = end) {
            const RnPatches patches = rn_conv_patches(job, piece, first, positions.end, channel / s->outs);
            end = RN_MIN(sums.channels.end, (patches.group + 1) * s->outs);
            const RnUpcoming inputs = RN_PER_ISA(gather_patches)(s, patches);
            const RnMatrix dy = {call->dy + first * call->out_channels + channel, call->out_channels, true};
            RN_PER_ISA(pack_tiles)(dy, end - channel, patches.count, tiles);
            const RnBlockProduct block = {
                .m = end - channel,
                .n = s->patch,
                .k = patches.count,
                .a = tiles,
                .a_is_tiled = true,
                .b = patches.data,
                .b_step = s->patch_stride,
                .b_panel_stride = RN_PANEL,
                .y = {sums.filter + channel * s->patch_stride, sums.add},
                .y_stride = s->patch_stride,
                .upcoming = {inputs, rn_conv_upcoming_dy(job, first + patches.count)},
            };
            if (call->dbias)
                rn_add_up_rows((RnTarget){sums.bias + channel, sums.add}, dy.data, dy.stride, block.k, block.m);
            RN_PER_ISA(multiply_block)(&block);
        }
    }
}

static void correlate_piece(const Correlation *job, int piece) {
    const RnConvShape *s = &job->conv.shape;
    const RnRange items = rn_range_of(job->items, piece % job->position_cuts, job->position_cuts);
    RnConvSums sums = {rn_range_of(s->call->out_channels, piece / job->position_cuts, job->channel_cuts),
                       .filter = job->partials + items.piece * job->partial_stride};
    sums.bias = sums.filter + s->call->out_channels * s->patch_stride;
    if (job->is_sparse)
        RN_PER_ISA(correlate_sparse)(s, items, sums, rn_conv_scratch(&job->conv, piece));
    else if (job->by_lines)
        RN_PER_ISA(correlate_lines)(s, items, sums, rn_conv_scratch(&job->conv, piece));
    else
        correlate_patches(&job->conv, piece, items, sums);
}

RN_INLINE void add_transposed(float *restrict to, const float *restrict sums, int64_t ins, int64_t taps) {
    for (int64_t in = 0; in < ins; in++)
        for (int64_t tap = 0; tap < taps; tap++)
            to[in * taps + tap] += sums[tap * ins + in];
}

/* to[ins, taps] += sums[taps, ins]. The compiler unrolls the usual widths. */
static void add_by_input(float *to, const float *sums, int64_t ins, int64_t taps) {
    if (taps == 1)
        add_transposed(to, sums, ins, 1);
    else if (taps == 3)
        add_transposed(to, sums, ins, 3);
    else if (taps == 5)
        add_transposed(to, sums, ins, 5);
    else
        add_transposed(to, sums, ins, taps);
}

static void add_partials(const void *context, RnRange channels) {
    const Correlation *job = context;
    const RnConvShape *s = &job->conv.shape;
    const RnConv *call = s->call;
    const int64_t ins = s->ins, taps = s->taps;
    float *sums = rn_conv_scratch(&job->conv, channels.piece);
    for (int64_t channel = channels.begin; call->dfilter && channel < channels.end; channel++) {
        float *to = call->dfilter + channel * s->patch;
        rn_add_up_rows((RnTarget){sums, false}, job->partials + channel * s->patch_stride, job->partial_stride,
                       job->position_cuts, s->patch);
        add_by_input(to, sums, ins, taps);
    }
    if (call->dbias)
        rn_add_up_rows((RnTarget){call->dbias + channels.begin, true},
                       job->partials + call->out_channels * s->patch_stride + channels.begin, job->partial_stride,
                       job->position_cuts, channels.end - channels.begin);
}

static void correlate(const void *context, RnRange pieces) {
    for (int64_t piece = pieces.begin; piece < pieces.end; piece++)
        correlate_piece(context, (int)piece);
}

/* Large sums are worth a second copy only for positions that outweigh them. The other pieces cut the channels. */
static int count_position_cuts(const RnConvShape *s, int pieces, bool is_small) {
    const int64_t worthwhile = is_small ? pieces : rn_conv_positions(s) / (2 * s->outs);
    const int most = (int)RN_MAX(1, RN_MIN(RN_MIN(pieces, worthwhile), MOST_PARTIALS / partial_size(s)));
    /* So that the cuts of both kinds come out even. */
    return pieces / (int)rn_divide_up(pieces, most);
}

void RN_PER_ISA(conv_backward_filter)(RnDevice *device, const RnConv *call) {
    Correlation job = {.conv.shape = rn_conv_shape(call)};
    const RnConvShape *s = &job.conv.shape;
    if (rn_conv_positions(s) * call->out_channels == 0)
        return;
    if (rn_is_depthwise(call)) {
        RN_PER_ISA(depthwise_backward_filter)(device, s);
        return;
    }
    if (RN_PER_ISA(suits_mirror)(s)) {
        RN_PER_ISA(mirror_backward_filter)(device, s);
        return;
    }
    job.by_lines = RN_PER_ISA(suits_lines)(s);
    job.is_sparse = RN_PER_ISA(suits_sparse)(s);
    job.items = job.by_lines ? call->window.out->rows : rn_conv_positions(s);
    job.conv.batch = job.by_lines ? 0 : RN_LONG_BATCH;
    job.conv.scratch_size = job.is_sparse  ? RN_PER_ISA(sparse_scratch)(s)
                            : job.by_lines ? RN_PER_ISA(lines_scratch)(s)
                                           : RN_LONG_BATCH * (s->patch_stride + s->outs);
    const int64_t cost = rn_conv_positions(s) / job.items * rn_conv_position_cost(s);
    const int pieces = rn_parallel_pieces(device, job.items, cost);
    const bool is_small = partial_size(s) <= RN_SMALL_FILTER;
    job.position_cuts = count_position_cuts(s, pieces, is_small);
    job.channel_cuts = pieces / job.position_cuts;
    if (!RN_PER_ISA(take_conv_workspace)(device, &job.conv, is_small ? partial_size(s) : 0,
                                         is_small ? 0 : job.position_cuts * partial_size(s)))
        return;
    job.partials = is_small ? rn_conv_own_floats(&job.conv, 0) : job.conv.filter;
    job.partial_stride = is_small ? job.conv.region_size : partial_size(s);
    rn_parallel_for(device, job.position_cuts * job.channel_cuts, RN_WHOLE_PIECE, correlate, &job);
    rn_parallel_for(device, call->out_channels, (4 + job.position_cuts) * s->patch, add_partials, &job);
}
