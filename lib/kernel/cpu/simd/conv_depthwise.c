/* Convolutions with one channel in each group. A vector of channels at one place is copied along time into a column,
 * with its padding, and all three kernels are then correlations of such columns. */
#include "kernel/cpu/conv.h"
#include "kernel/cpu/vec_typed.h"

enum { RUN = RN_DEPTHWISE_FRAMES, BLOCK = RN_DEPTHWISE_SUMS };

typedef struct {
    const RnConvShape *shape;
    bool backward;      /* from dy to dx */
    int64_t cross_taps; /* of axes 1 and 2 together */
    int64_t time_taps;  /* up to whole blocks */
    RnVec *filter;      /* [vectors of channels, cross_taps, time_taps]; or that, and the biases, for each piece */
} Job;

/* Up to RUN rows of one sequence, at one place and one vector of channels. */
typedef struct {
    int64_t sequence, row, frames, place, channel;
    int piece;
} Strip;
typedef void StripWork(const Job *job, const Strip *strip);

/* sums[i] += the sum over j of weights[j] * column[i * step + j * weight_step], for `count` up to whole blocks. */
static void correlate(RnVec *sums, int64_t count, int64_t step, const RnVec *weights, int64_t weight_count,
                      int64_t weight_step, const RnVec *column) {
    for (int64_t first = 0; first < count; first += BLOCK) {
        RnVec block[BLOCK] = {0};
        const RnVec *from = column + first * step;
        for (int64_t j = 0; j < weight_count; j++, from += weight_step) {
            RN_UNROLL
            for (int i = 0; i < BLOCK; i++)
                block[i] = rn_vec_fma(weights[j], from[i * step], block[i]);
        }
        RN_UNROLL
        for (int i = 0; i < BLOCK; i++)
            sums[first + i] += block[i];
    }
}

/* The place along an axis that a tap joins to `place`, or -1. */
static int64_t other_place(const RnWindowAxis *axis, bool backward, int64_t place, int64_t tap) {
    if (!backward) {
        const int64_t at = place * axis->stride - axis->pad + tap * axis->dilation;
        return at >= 0 && at < axis->in_size ? at : -1;
    }
    const int64_t at = place + axis->pad - tap * axis->dilation;
    return at >= 0 && at % axis->stride == 0 && at / axis->stride < axis->out_size ? at / axis->stride : -1;
}

/* The rows lie far apart, so the line that the next channels need is fetched along with each. */
RN_INLINE void load_rows(RnDtype dtype, const float *from, int64_t stride, int64_t count, int64_t lanes, RnVec *to,
                         int64_t spacing) {
    for (int64_t i = 0; i < count; i++) {
        __builtin_prefetch((const char *)rn_elements_from(from, dtype, i * stride) + 2 * RN_LINE * sizeof(float), 0, 2);
        to[i * spacing] = rn_vec_get(from, dtype, i * stride, lanes);
    }
}

/* Copies what the strip reads through one of the cross taps. Going backward, dy's frames are spread out by the stride.
 * False if that is only padding. */
static bool load_column(const Job *job, const Strip *strip, int64_t cross_tap, RnVec *column, int64_t length) {
    const RnConvShape *s = job->shape;
    const RnWindowAxis *axis = s->axis;
    const bool backward = job->backward;
    const int64_t width = backward ? axis[2].in_size : axis[2].out_size;
    const int64_t outer = other_place(&axis[1], backward, strip->place / width, cross_tap / axis[2].taps);
    const int64_t inner = other_place(&axis[2], backward, strip->place % width, cross_tap % axis[2].taps);
    if (outer < 0 || inner < 0)
        return false;

    const RnConv *call = s->call;
    const RnLayout *from = backward ? call->window.out : call->window.in;
    const int64_t frame = strip->row - (backward ? call->window.in : call->window.out)->offsets[strip->sequence];
    const int64_t origin =
        backward ? frame + axis[0].pad - (axis[0].taps - 1) * axis[0].dilation : frame * axis[0].stride - axis[0].pad;
    const int64_t spacing = backward ? axis[0].stride : 1, lanes = call->groups - strip->channel;
    const int64_t begin = rn_divide_up(RN_MAX(0, origin), spacing);
    const int64_t end = RN_MIN(rn_layout_length(from, strip->sequence), rn_divide_up(origin + length, spacing));
    const int64_t stride = (backward ? s->out_places : s->in_places) * call->groups;
    const int64_t place = outer * (backward ? axis[2].out_size : axis[2].in_size) + inner;
    const int64_t start = from->offsets[strip->sequence] * stride + place * call->groups + strip->channel;
    const float *data = backward ? call->dy : call->x;
    if (end - begin < length)
        memset(column, 0, (size_t)length * sizeof *column);
    if (begin < end)
        RN_FOR_DTYPE(call->dtype, load_rows, rn_elements_from(data, call->dtype, start + begin * stride), stride,
                     end - begin, lanes, column + (begin * spacing - origin), spacing);
    return true;
}

static int64_t filter_index(const Job *job, int64_t channel, int64_t cross_tap) {
    return (channel / RN_LANES * job->cross_taps + cross_tap) * job->time_taps;
}

static int64_t filter_size(const Job *job) {
    return filter_index(job, job->shape->call->groups + RN_LANES - 1, 0);
}

static int64_t partial_size(const Job *job) {
    return filter_size(job) + rn_divide_up(job->shape->call->groups, RN_LANES);
}

static void filter_strip(const Job *job, const Strip *strip) {
    const RnConv *call = job->shape->call;
    const RnWindowAxis time = job->shape->axis[0];
    const int64_t step = job->backward ? 1 : time.stride, frames = rn_round_up(strip->frames, BLOCK);
    RnVec column[RN_LONGEST_COLUMN], sums[RUN];
    memset(sums, 0, (size_t)frames * sizeof *sums);
    RnTarget y = job->backward ? call->dx : call->y;
    const int64_t offset = strip->place * call->groups;
    const int64_t stride = (job->backward ? job->shape->in_places : job->shape->out_places) * call->groups;
    y.data = rn_elements_from(y.data, call->dtype, offset);
    for (int64_t i = 0; i < strip->frames; i++)
        __builtin_prefetch(rn_elements_from(y.data, call->dtype, (strip->row + i) * stride + strip->channel), 1, 2);
    for (int64_t tap = 0; tap < job->cross_taps; tap++)
        if (load_column(job, strip, tap, column, (frames - 1) * step + (time.taps - 1) * time.dilation + 1))
            correlate(sums, frames, step, job->filter + filter_index(job, strip->channel, tap), time.taps,
                      time.dilation, column);

    /* To the epilogue, this place's channels are the only columns of rows that lie far apart. */
    RnEpilogue epilogue = job->backward ? (RnEpilogue){.factor = call->epilogue.factor} : call->epilogue;
    epilogue.factor = rn_elements_from(epilogue.factor, call->dtype, offset);
    epilogue.slope = rn_elements_from(epilogue.slope, call->dtype, offset);
    const RnLastStep finish = {&epilogue, y, stride, call->groups, strip->row, strip->channel};
    const int64_t lanes = RN_MIN(RN_LANES, call->groups - strip->channel);
    rn_finish_block_as(call->dtype, &finish, (const float *)sums, RN_LANES, strip->frames, lanes);
}

static void correlate_strip(const Job *job, const Strip *strip) {
    const RnConv *call = job->shape->call;
    const RnWindowAxis time = job->shape->axis[0];
    RnVec *partial = job->filter + strip->piece * partial_size(job);
    RnVec column[RN_LONGEST_COLUMN], dy[RUN], sum = rn_vec_zero();
    const int64_t stride = job->shape->out_places * call->groups;
    const float *first =
        rn_elements_from(call->dy, call->dtype, strip->row * stride + strip->place * call->groups + strip->channel);
    RN_FOR_DTYPE(call->dtype, load_rows, first, stride, strip->frames, call->groups - strip->channel, dy, 1);
    for (int64_t i = 0; i < strip->frames; i++)
        sum += dy[i];
    partial[filter_size(job) + strip->channel / RN_LANES] += sum;
    const int64_t length = (strip->frames - 1) * time.stride + (job->time_taps - 1) * time.dilation + 1;
    for (int64_t tap = 0; tap < job->cross_taps; tap++)
        if (load_column(job, strip, tap, column, length))
            correlate(partial + filter_index(job, strip->channel, tap), job->time_taps, time.dilation, dy,
                      strip->frames, time.stride, column);
}

static void for_each_strip(const Job *job, RnRange rows, StripWork *work) {
    const RnConv *call = job->shape->call;
    const RnLayout *layout = job->backward ? call->window.in : call->window.out;
    const int64_t places = job->backward ? job->shape->in_places : job->shape->out_places;
    Strip strip = {.piece = rows.piece};
    for (strip.row = rows.begin; strip.row < rows.end; strip.row += strip.frames) {
        strip.sequence = rn_sequence_of_row(layout, strip.row);
        strip.frames = RN_MIN(RUN, RN_MIN(rows.end, layout->offsets[strip.sequence + 1]) - strip.row);
        for (strip.place = 0; strip.place < places; strip.place++)
            for (strip.channel = 0; strip.channel < call->groups; strip.channel += RN_LANES)
                work(job, &strip);
    }
}

static void filter_rows(const void *context, RnRange rows) {
    for_each_strip(context, rows, filter_strip);
}

static void correlate_rows(const void *context, RnRange rows) {
    const Job *job = context;
    memset(job->filter + rows.piece * partial_size(job), 0, (size_t)partial_size(job) * sizeof(RnVec));
    for_each_strip(job, rows, correlate_strip);
}

static Job make_job(const RnConvShape *s, bool backward) {
    return (Job){s, backward, s->axis[1].taps * s->axis[2].taps, rn_round_up(s->axis[0].taps, BLOCK), NULL};
}

static int64_t cost_of_row(const RnConvShape *s) {
    return s->out_places * s->call->groups * (2 + s->taps / 4);
}

/* Going backward, the filter is reversed in time. */
static void run_filter(RnDevice *device, const RnConvShape *s, bool backward) {
    Job job = make_job(s, backward);
    job.filter = rn_device_workspace(device, (size_t)filter_size(&job) * sizeof(RnVec));
    if (!job.filter)
        return;
    memset(job.filter, 0, (size_t)filter_size(&job) * sizeof(RnVec));
    const int64_t taps = s->axis[0].taps;
    for (int64_t channel = 0; channel < s->call->groups; channel++) {
        for (int64_t cross_tap = 0; cross_tap < job.cross_taps; cross_tap++) {
            float *to = (float *)(job.filter + filter_index(&job, channel, cross_tap)) + channel % RN_LANES;
            const float *from = s->call->filter + channel * s->taps + cross_tap;
            for (int64_t tap = 0; tap < taps; tap++)
                to[(backward ? taps - 1 - tap : tap) * RN_LANES] = from[tap * job.cross_taps];
        }
    }
    const RnLayout *layout = backward ? s->call->window.in : s->call->window.out;
    rn_parallel_for(device, layout->rows, cost_of_row(s), filter_rows, &job);
}

void RN_PER_ISA(depthwise)(RnDevice *device, const RnConvShape *shape) {
    run_filter(device, shape, false);
}

void RN_PER_ISA(depthwise_backward_input)(RnDevice *device, const RnConvShape *shape) {
    run_filter(device, shape, true);
}

void RN_PER_ISA(depthwise_backward_filter)(RnDevice *device, const RnConvShape *s) {
    const RnConv *call = s->call;
    Job job = make_job(s, false);
    const int64_t size = partial_size(&job);
    const int pieces = rn_parallel_pieces(device, call->window.out->rows, cost_of_row(s));
    job.filter = rn_device_workspace(device, (size_t)(pieces * size) * sizeof(RnVec));
    if (!job.filter)
        return;
    rn_parallel_for(device, call->window.out->rows, cost_of_row(s), correlate_rows, &job);
    for (int piece = 1; piece < pieces; piece++)
        for (int64_t i = 0; i < size; i++)
            job.filter[i] += job.filter[piece * size + i];
    for (int64_t channel = 0; channel < call->groups; channel++) {
        for (int64_t cross_tap = 0; call->dfilter && cross_tap < job.cross_taps; cross_tap++) {
            const RnVec *from = job.filter + filter_index(&job, channel, cross_tap);
            for (int64_t tap = 0; tap < s->axis[0].taps; tap++)
                call->dfilter[channel * s->taps + tap * job.cross_taps + cross_tap] += from[tap][channel % RN_LANES];
        }
        if (call->dbias)
            call->dbias[channel] += job.filter[filter_size(&job) + channel / RN_LANES][channel % RN_LANES];
    }
}
