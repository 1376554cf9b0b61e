/* Convolutions as products of patches. They compute in float32, whatever the device's precision. */
#include "kernel/cpu/conv.h"

enum {
    BATCH_FLOATS = 6 * 1024, /* patches that stay in the level 1 cache */
    LONG_BATCH = 96,         /* patches: enough to make up for fetching a large filter, or for adding to sums */
    NARROW_BATCH = 8,
    MOST_PARTIALS = 4 << 20, /* floats */
    /* Moving lines between cores costs more than a small layer's arithmetic. So each piece packs a small filter for
     * itself, and finds its scratch memory in the same place from call to call. */
    SMALL_FILTER = 32 << 10,
    REGION = 128 << 10,
};

typedef struct Job Job;
typedef void PackFilter(const Job *job, RnSpan out_channels);
typedef void UseFilter(const Job *job, RnSpan items);

struct Job {
    RnConvShape shape;
    int64_t batch;  /* how many patches each piece holds at a time */
    float *regions; /* for each piece: its patches, then its own filter or partial gradients */
    int64_t region_size, patches_size;
    float *filter; /* for each group, a [k, n] matrix in panels; NULL if each piece has its own */
    int64_t k, n;
    PackFilter *pack;
    UseFilter *use;
    int position_cuts, channel_cuts;
    float *partials;
    int64_t partial_stride;
};

static int64_t out_positions(const RnConvShape *s) {
    return s->call->window.out->rows * s->out_places;
}

static int64_t cost_of_position(const RnConvShape *s) {
    return s->call->groups * (s->patch + 8) * (s->outs + RN_LANES) / 16;
}

static int64_t packed_size(const Job *job) {
    return job->k * rn_round_up(job->n, RN_PANEL);
}

static bool take_workspace(RnDevice *device, Job *job, int64_t own_floats, int64_t shared_floats) {
    const int64_t pieces = device->threads;
    job->patches_size = rn_round_up(job->batch * job->shape.patch_stride, RN_LINE);
    job->region_size = rn_round_up(job->patches_size + own_floats, REGION);
    job->regions = rn_device_workspace(device, (size_t)(pieces * job->region_size + shared_floats) * sizeof(float));
    if (job->regions && shared_floats > 0)
        job->filter = job->regions + pieces * job->region_size;
    return job->regions != NULL;
}

static float *own_floats(const Job *job, int piece) {
    return job->regions + piece * job->region_size + job->patches_size;
}

static RnPatches patches_of(const Job *job, int piece, int64_t first, int64_t end, int64_t group) {
    return (RnPatches){first, RN_MIN(job->batch, end - first), group, job->regions + piece * job->region_size};
}

static void pack_shared_filter(const void *context, RnSpan out_channels) {
    const Job *job = context;
    job->pack(job, out_channels);
}

static void use_filter(const void *context, RnSpan items) {
    Job job = *(const Job *)context;
    if (!job.filter) {
        job.filter = own_floats(&job, items.piece);
        job.pack(&job, (RnSpan){.end = job.shape.call->out_channels});
    }
    job.use(&job, items);
}

static void run_with_filter(RnDevice *device, Job *job, int64_t filter_floats, int64_t items, int64_t cost) {
    const bool is_small = filter_floats <= SMALL_FILTER;
    if (!take_workspace(device, job, is_small ? filter_floats : 0, is_small ? 0 : filter_floats))
        return;
    if (!is_small)
        rn_parallel_for(device, job->shape.call->out_channels, 4 * job->shape.patch, pack_shared_filter, job);
    rn_parallel_for(device, items, cost, use_filter, job);
}

static void run_products(RnDevice *device, Job *job, int64_t items, int64_t cost) {
    const int64_t tiles = BATCH_FLOATS / job->shape.patch_stride / RN_TILE_ROWS;
    job->batch = packed_size(job) > rn_cached_floats() ? LONG_BATCH : RN_MAX(2, tiles) * RN_TILE_ROWS;
    run_with_filter(device, job, job->shape.call->groups * packed_size(job), items, cost);
}

/* Element (p, column) of a group's packed matrix. */
static float *packed_at(const Job *job, int64_t group, int64_t p, int64_t column) {
    return job->filter + group * packed_size(job) + column / RN_PANEL * RN_PANEL * job->k + p * RN_PANEL +
           column % RN_PANEL;
}

/* One vector's width of the [patch, outs] matrix. */
static void pack_forward_columns(const Job *job, int64_t group, int64_t column) {
    const int64_t ins = job->shape.ins, outs = job->shape.outs, taps = job->shape.taps, patch = job->shape.patch;
    const float *from = job->shape.call->filter + (group * outs + column) * patch;
    float *to = packed_at(job, group, 0, column);
    for (int64_t p = 0, in = 0, tap = 0; p < patch; p += RN_LANES) {
        RnVec square[RN_LANES];
        RN_UNROLL
        for (int i = 0; i < RN_LANES; i++)
            square[i] = column + i < outs ? rn_vec_load_part(from + i * patch + p, patch - p) : rn_vec_zero();
        rn_vec_transpose(square);
        for (int i = 0; i < RN_MIN(RN_LANES, patch - p); i++) {
            rn_vec_store(to + (tap * ins + in) * RN_PANEL, square[i]);
            tap = tap + 1 < taps ? tap + 1 : 0;
            in += tap == 0;
        }
    }
}

static void pack_forward_filter(const Job *job, RnSpan channels) {
    const int64_t outs = job->shape.outs;
    for (int64_t channel = channels.begin; channel < channels.end; channel++)
        if (channel % outs % RN_LANES == 0)
            pack_forward_columns(job, channel / outs, channel % outs);
}

/* The filter as [outs, patch]. */
static void pack_backward_filter(const Job *job, RnSpan channels) {
    const int64_t ins = job->shape.ins, outs = job->shape.outs, taps = job->shape.taps, patch = job->shape.patch;
    for (int64_t channel = channels.begin; patch > 0 && channel < channels.end; channel++) {
        const int64_t group = channel / outs, out = channel % outs;
        rn_vec_store(packed_at(job, group, out, (patch - 1) / RN_LANES * RN_LANES), rn_vec_zero());
        for (int64_t column = 0, tap = 0, in = 0, count; column < patch; column += count) {
            const float *from = job->shape.call->filter + channel * patch + in * taps + tap;
            float *to = packed_at(job, group, out, column);
            count = RN_MIN(RN_PANEL - column % RN_PANEL, ins - in);
            for (int64_t i = 0; i < count; i++)
                to[i] = from[i * taps];
            in = in + count < ins ? in + count : 0;
            tap += in == 0;
        }
    }
}

/* Completes a block whose left operand and result are set. */
static void multiply_by_filter(const Job *job, int64_t group, RnBlockProduct block, RnLastStep *finish) {
    const int64_t width = RN_MAX(1, rn_cached_floats() / RN_PANEL / RN_MAX(1, job->k)) * RN_PANEL;
    float *y = block.y.data;
    block.k = job->k;
    block.a_step = 1;
    block.b_step = RN_PANEL;
    block.b_panel_stride = job->k * RN_PANEL;
    block.finish = finish;
    block.streams = finish != NULL;
    for (int64_t column = 0; column < job->n; column += width) {
        block.n = RN_MIN(width, job->n - column);
        block.b = packed_at(job, group, 0, column);
        if (finish)
            finish->column = group * job->n + column;
        else
            block.y.data = y + column;
        RN_PER_ISA(multiply_block)(&block);
        block.upcoming[0].rows = 0;
    }
}

static void convolve(const Job *job, RnSpan positions) {
    const RnConv *call = job->shape.call;
    for (int64_t first = positions.begin; first < positions.end; first += job->batch) {
        for (int64_t group = 0; group < call->groups; group++) {
            const RnPatches patches = patches_of(job, positions.piece, first, positions.end, group);
            const RnUpcoming inputs = RN_PER_ISA(gather_patches)(&job->shape, patches);
            RnLastStep finish = {&call->epilogue, call->y, call->out_channels, call->out_channels, first, 0};
            const RnBlockProduct block = {
                .m = patches.count, .a = patches.data, .a_stride = job->shape.patch_stride, .upcoming = {inputs}};
            multiply_by_filter(job, group, block, &finish);
        }
    }
}

/* With very few outputs a tile would be mostly empty, so vectors run along the patch instead. */
static bool is_narrow(const RnConvShape *s) {
    return s->outs <= RN_LANES / 4 && s->patch >= 4 * RN_LANES && s->call->groups == 1;
}

/* The filter as [outs, patch_stride]. */
static void pack_narrow_filter(const Job *job, RnSpan channels) {
    const RnConvShape *s = &job->shape;
    for (int64_t out = channels.begin; out < channels.end; out++) {
        float *to = job->filter + out * s->patch_stride;
        memset(to + s->patch, 0, (size_t)(s->patch_stride - s->patch) * sizeof *to);
        for (int64_t tap = 0; tap < s->taps; tap++)
            for (int64_t in = 0; in < s->ins; in++)
                to[tap * s->ins + in] = s->call->filter[out * s->patch + in * s->taps + tap];
    }
}

static void convolve_narrow(const Job *job, RnSpan positions) {
    const RnConvShape *s = &job->shape;
    for (int64_t first = positions.begin; first < positions.end; first += NARROW_BATCH) {
        const RnPatches patches = patches_of(job, positions.piece, first, positions.end, 0);
        RN_PER_ISA(gather_patches)(s, patches);
        float sums[NARROW_BATCH][RN_LANES];
        for (int64_t out = 0; out < s->outs; out++) {
            RnVec parts[NARROW_BATCH] = {0};
            for (int64_t p = 0; p < s->patch; p += RN_LANES) {
                const RnVec weights = rn_vec_load(job->filter + out * s->patch_stride + p);
                RN_UNROLL
                for (int i = 0; i < NARROW_BATCH; i++) {
                    const float *patch = patches.data + RN_MIN(i, patches.count - 1) * s->patch_stride;
                    parts[i] = rn_vec_fma(weights, rn_vec_load(patch + p), parts[i]);
                }
            }
            RN_UNROLL
            for (int i = 0; i < NARROW_BATCH; i++)
                sums[i][out] = rn_vec_sum(parts[i]);
        }
        const RnLastStep finish = {&s->call->epilogue, s->call->y, s->outs, s->outs, first, 0};
        RN_PER_ISA(finish_block)(&finish, sums[0], RN_LANES, patches.count, s->outs);
    }
}

void RN_PER_ISA(conv)(RnDevice *device, const RnConv *call) {
    const RnConvShape s = rn_conv_shape(call);
    if (!call->y.data || out_positions(&s) == 0)
        return;
    if (RN_PER_ISA(is_depthwise)(&s)) {
        RN_PER_ISA(depthwise)(device, &s);
    } else if (is_narrow(&s)) {
        Job job = {s, .batch = NARROW_BATCH, .pack = pack_narrow_filter, .use = convolve_narrow};
        run_with_filter(device, &job, s.outs * s.patch_stride, out_positions(&s), s.patch * s.outs);
    } else {
        Job job = {s, .k = s.patch, .n = s.outs, .pack = pack_forward_filter, .use = convolve};
        run_products(device, &job, out_positions(&s), cost_of_position(&s));
    }
}

static RnUpcoming upcoming_dy(const Job *job, int64_t first) {
    const int64_t count = RN_MIN(job->batch, out_positions(&job->shape) - first),
                  channels = job->shape.call->out_channels;
    return (RnUpcoming){job->shape.call->dy + first * channels, count > 0, count * channels, 0};
}

/* Clears dx's rows from *cleared up to `end`, unless it is added to. */
static void clear_rows(const RnConvShape *s, int64_t *cleared, int64_t end) {
    const int64_t width = s->in_places * s->call->in_channels;
    if (!s->call->dx.add && end > *cleared)
        memset(s->call->dx.data + *cleared * width, 0, (size_t)((end - *cleared) * width) * sizeof(float));
    *cleared = RN_MAX(*cleared, end);
}

/* The gradient of some rows of one sequence, from the patches that reach into them. */
static void spread_to_rows(const Job *job, int64_t sequence, RnSpan rows) {
    const RnConvShape *s = &job->shape;
    const RnConv *call = s->call;
    const RnWindowAxis time = s->axis[0];
    const int64_t origin = call->window.in->offsets[sequence] - time.pad, reach = (time.taps - 1) * time.dilation;
    const int64_t out_start = call->window.out->offsets[sequence],
                  frames = rn_layout_length(call->window.out, sequence);
    const int64_t first_frame = rn_divide_up(RN_MAX(0, rows.begin - origin - reach), time.stride);
    const int64_t end_frame = RN_MIN(frames, rn_divide_up(RN_MAX(0, rows.end - origin), time.stride));
    const int64_t end = (out_start + end_frame) * s->out_places;
    int64_t cleared = rows.begin;
    for (int64_t first = (out_start + first_frame) * s->out_places; first < end; first += job->batch) {
        const int64_t last_frame = (first + job->batch - 1) / s->out_places - out_start;
        clear_rows(s, &cleared, RN_MIN(rows.end, origin + last_frame * time.stride + reach + 1));
        for (int64_t group = 0; group < call->groups; group++) {
            const RnPatches patches = patches_of(job, rows.piece, first, end, group);
            const RnBlockProduct block = {
                .m = patches.count,
                .a = call->dy + first * call->out_channels + group * s->outs,
                .a_stride = call->out_channels,
                .y = {patches.data, false},
                .y_stride = s->patch_stride,
                .upcoming = {upcoming_dy(job, first + patches.count)},
            };
            multiply_by_filter(job, group, block, NULL);
            RN_PER_ISA(scatter_patches)(s, patches, rows);
        }
    }
    clear_rows(s, &cleared, rows.end);
}

/* Each piece owns rows of dx. Patches that reach into two pieces are computed by both. */
static void spread(const Job *job, RnSpan rows) {
    const RnLayout *in = job->shape.call->window.in;
    for (int64_t sequence = rn_sequence_of_row(in, rows.begin); in->offsets[sequence] < rows.end; sequence++) {
        const RnSpan part = {RN_MAX(rows.begin, in->offsets[sequence]), RN_MIN(rows.end, in->offsets[sequence + 1]),
                             rows.piece};
        spread_to_rows(job, sequence, part);
    }
}

void RN_PER_ISA(conv_backward_input)(RnDevice *device, const RnConv *call) {
    const RnConvShape shape = rn_conv_shape(call), *s = &shape;
    Job job = {shape, .k = s->outs, .n = s->patch, .pack = pack_backward_filter, .use = spread};
    const int64_t rows = call->window.in->rows;
    if (!call->dx.data || rows * s->in_places == 0)
        return;
    if (RN_PER_ISA(is_depthwise)(s)) {
        RN_PER_ISA(depthwise_backward_input)(device, s);
    } else if (RN_PER_ISA(suits_mirror)(s)) {
        RN_PER_ISA(mirror_backward_input)(device, s);
    } else {
        run_products(device, &job, rows, out_positions(s) * cost_of_position(s) / rows);
    }
}

/* Each cut of the positions has sums of its own: [out_channels, patch_stride], then the biases'. */
static int64_t partial_size(const RnConvShape *s) {
    return rn_round_up(s->call->out_channels * (s->patch_stride + 1), RN_LINE);
}

static void add_up_rows(RnTarget sums, const float *rows, int64_t stride, int64_t count, int64_t columns) {
    for (int64_t c = 0; c < columns; c += RN_LANES) {
        RnVec sum = rn_vec_zero();
        for (int64_t r = 0; r < count; r++)
            sum += rn_vec_load_part(rows + r * stride + c, columns - c);
        rn_vec_put(sums, c, sum, columns - c);
    }
}

static void correlate_piece(const Job *job, int piece) {
    const RnConvShape *s = &job->shape;
    const RnConv *call = s->call;
    const RnSpan positions = rn_span_of(out_positions(s), piece % job->position_cuts, job->position_cuts);
    const RnSpan channels = rn_span_of(call->out_channels, piece / job->position_cuts, job->channel_cuts);
    float *sums = job->partials + positions.piece * job->partial_stride;
    float *bias_sums = sums + call->out_channels * s->patch_stride;
    for (int64_t first = positions.begin; first < positions.end; first += job->batch) {
        const bool add = first > positions.begin;
        for (int64_t channel = channels.begin, end; channel < channels.end; channel = end) {
            const RnPatches patches = patches_of(job, piece, first, positions.end, channel / s->outs);
            end = RN_MIN(channels.end, (patches.group + 1) * s->outs);
            const RnUpcoming inputs = RN_PER_ISA(gather_patches)(s, patches);
            const RnBlockProduct block = {
                .m = end - channel,
                .n = s->patch,
                .k = patches.count,
                .a = call->dy + first * call->out_channels + channel,
                .a_stride = 1,
                .a_step = call->out_channels,
                .b = patches.data,
                .b_step = s->patch_stride,
                .b_panel_stride = RN_PANEL,
                .y = {sums + channel * s->patch_stride, add},
                .y_stride = s->patch_stride,
                .upcoming = {inputs, upcoming_dy(job, first + patches.count)},
            };
            if (call->dbias)
                add_up_rows((RnTarget){bias_sums + channel, add}, block.a, block.a_step, block.k, block.m);
            RN_PER_ISA(multiply_block)(&block);
        }
    }
}

static void add_partials(const void *context, RnSpan channels) {
    const Job *job = context;
    const RnConvShape *s = &job->shape;
    const RnConv *call = s->call;
    const int64_t ins = s->ins, taps = s->taps;
    float *sums = patches_of(job, channels.piece, 0, 0, 0).data;
    for (int64_t channel = channels.begin; call->dfilter && channel < channels.end; channel++) {
        float *to = call->dfilter + channel * s->patch;
        add_up_rows((RnTarget){sums, false}, job->partials + channel * s->patch_stride, job->partial_stride,
                    job->position_cuts, s->patch);
        for (int64_t tap = 0; tap < taps; tap++)
            for (int64_t in = 0; in < ins; in++)
                to[in * taps + tap] += sums[tap * ins + in];
    }
    if (call->dbias)
        add_up_rows((RnTarget){call->dbias + channels.begin, true},
                    job->partials + call->out_channels * s->patch_stride + channels.begin, job->partial_stride,
                    job->position_cuts, channels.end - channels.begin);
}

static void correlate(const void *context, RnSpan pieces) {
    for (int64_t piece = pieces.begin; piece < pieces.end; piece++)
        correlate_piece(context, (int)piece);
}

void RN_PER_ISA(conv_backward_filter)(RnDevice *device, const RnConv *call) {
    Job job = {.shape = rn_conv_shape(call), .batch = LONG_BATCH};
    const RnConvShape *s = &job.shape;
    if (out_positions(s) * call->out_channels == 0)
        return;
    if (RN_PER_ISA(is_depthwise)(s)) {
        RN_PER_ISA(depthwise_backward_filter)(device, s);
        return;
    }
    if (RN_PER_ISA(suits_mirror)(s)) {
        RN_PER_ISA(mirror_backward_filter)(device, s);
        return;
    }
    const int pieces = rn_parallel_pieces(device, out_positions(s), cost_of_position(s));
    job.position_cuts = (int)RN_MIN(pieces, RN_MAX(1, MOST_PARTIALS / partial_size(s)));
    job.channel_cuts = pieces / job.position_cuts;
    const bool is_small = partial_size(s) <= SMALL_FILTER;
    if (!take_workspace(device, &job, is_small ? partial_size(s) : 0,
                        is_small ? 0 : job.position_cuts * partial_size(s)))
        return;
    job.partials = is_small ? own_floats(&job, 0) : job.filter;
    job.partial_stride = is_small ? job.region_size : partial_size(s);
    rn_parallel_for(device, job.position_cuts * job.channel_cuts, RN_WHOLE_PIECE, correlate, &job);
    rn_parallel_for(device, call->out_channels, (4 + job.position_cuts) * s->patch, add_partials, &job);
}
