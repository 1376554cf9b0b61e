/* A convolution's gradients where most of dy is 0, as it is below a ReLU and a maximum. Each element that is not 0
 * multiplies a stretch of the filter or of a line. That takes a load for each multiply-add, which the level 1 cache
 * keeps up with. */
#include "kernel/cpu/conv_lines.h"
#include "kernel/cpu/simd/pack.h"

enum {
    FEWEST_VECTORS = 6, /* of sums; fewer would wait for themselves */
    MOST_VECTORS = 12,
    LONGEST_ROW = 256,   /* so that a byte holds an index */
    CACHED_LINES = 5600, /* floats */
};

static bool is_mostly_zero(const float *values, int64_t count) {
    enum { SAMPLES = 1024, MOST_PERCENT = 42 };
    int others = 0;
    for (uint32_t i = 0; i < SAMPLES; i++)
        others += values[rn_random_fold(0, i) % (uint64_t)count] != 0;
    return 100 * others <= MOST_PERCENT * SAMPLES;
}

/* Without x, this is a transposed convolution's forward pass, whose rounding must not depend on the batch. */
bool RN_PER_ISA(suits_sparse)(const RnConvShape *s) {
    const int64_t count = rn_conv_positions(s) * s->outs;
    return s->call->x && RN_PER_ISA(suits_lines)(s) && s->ins % RN_LANES == 0 &&
           rn_conv_stretch(s) >= FEWEST_VECTORS * RN_LANES && s->outs <= LONGEST_ROW && s->out_places <= LONGEST_ROW &&
           count > 0 && is_mostly_zero(s->call->dy, count);
}

/* A row's list is the number of its elements that are not 0, in two bytes, and then their indices. */
static int64_t list_size(int64_t length) {
    return rn_round_up(length, RN_LANES) + 4;
}

static void list_row(const float *row, int64_t length, uint8_t *list) {
    /* For each four bits: how many are set, and which, in the order of bytes. */
    static const uint8_t counts[16] = {0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4};
    static const uint8_t places[16][4] = {{0}, {0},    {1},    {0, 1},    {2},    {0, 2},    {1, 2},    {0, 1, 2},
                                          {3}, {0, 3}, {1, 3}, {0, 1, 3}, {2, 3}, {0, 2, 3}, {1, 2, 3}, {0, 1, 2, 3}};
    uint8_t *next = list + sizeof(uint16_t);
    for (int64_t i = 0; i < length; i += RN_LANES) {
        const unsigned bits = ~rn_mask_bits(rn_vec_equal(rn_vec_load_part(row + i, length - i), rn_vec_zero()));
        RN_UNROLL
        for (int lane = 0; lane < RN_LANES; lane += 4) {
            uint32_t indices;
            memcpy(&indices, places[bits >> lane & 15], sizeof indices);
            indices += (uint32_t)(i + lane) * 0x01010101u;
            memcpy(next, &indices, sizeof indices);
            next += counts[bits >> lane & 15];
        }
    }
    const uint16_t count = (uint16_t)(next - list - sizeof count);
    memcpy(list, &count, sizeof count);
}

/* y[rows, width] (+)= a[rows, length] b[length, width], where row i of b starts at b_offsets[i]. The rows of y may
 * overlap. `width` is at least FEWEST_VECTORS whole vectors. */
typedef struct {
    int64_t rows, length, width;
    const float *a;
    int64_t a_stride;
    const uint8_t *lists;
    const float *b;
    const int64_t *b_offsets;
    RnTarget y;
    int64_t y_stride;
    RnUpcoming upcoming[2]; /* of one row each */
} SparseProduct;

RN_INLINE void multiply_columns(int vectors, const SparseProduct *product, int64_t column) {
    const SparseProduct p = *product;
    int64_t fetched[2], share[2];
    for (int i = 0; i < 2; i++) {
        fetched[i] = p.upcoming[i].columns * column / p.width;
        share[i] = p.upcoming[i].rows * rn_divide_up(p.upcoming[i].columns * vectors * RN_LANES, p.width * p.rows);
    }
    for (int64_t r = 0; r < p.rows; r++) {
        for (int i = 0; i < 2; i++)
            for (int64_t c = 0; c < share[i]; c += RN_LINE)
                __builtin_prefetch(p.upcoming[i].data + fetched[i] + r * share[i] + c, 0, 2);
        const uint8_t *list = p.lists + r * list_size(p.length);
        uint16_t count;
        memcpy(&count, list, sizeof count);
        const float *a = p.a + r * p.a_stride, *b = p.b + column;
        RnVec sums[MOST_VECTORS];
        RN_UNROLL
        for (int v = 0; v < vectors; v++)
            sums[v] = rn_vec_zero();
        for (const uint8_t *index = list + sizeof count, *end = index + count; index < end; index++) {
            const RnVec factor = rn_vec_splat(a[*index]);
            const float *row = b + p.b_offsets[*index];
            RN_UNROLL
            for (int v = 0; v < vectors; v++)
                sums[v] = rn_vec_fma(factor, rn_vec_load(row + v * RN_LANES), sums[v]);
        }
        RN_UNROLL
        for (int v = 0; v < vectors; v++)
            rn_vec_put(p.y, r * p.y_stride + column + v * RN_LANES, sums[v], RN_LANES);
    }
}

/* Share number `part` of the columns. */
static void multiply_part(const SparseProduct *product, int part, int parts) {
    const RnRange vectors = rn_range_of(product->width / RN_LANES, part, parts);
    RN_UNROLL
    for (int count = FEWEST_VECTORS; count <= MOST_VECTORS; count++)
        if (count == vectors.end - vectors.begin)
            multiply_columns(count, product, vectors.begin * RN_LANES);
}

static int parts_of_stretch(const RnConvShape *s) {
    return (int)rn_divide_up(rn_conv_stretch(s), MOST_VECTORS * RN_LANES);
}

/* Share number `part` of `parts` of some floats. */
static RnUpcoming share_of(const float *data, int64_t count, int64_t part, int64_t parts) {
    const RnRange share = rn_range_of(count, (int)part, (int)parts);
    return data ? (RnUpcoming){data + share.begin, 1, share.end - share.begin, 0} : (RnUpcoming){0};
}

/* The filter's gradient: each channel of dy, along a few frames, times the lines. */

static int64_t cached_frames(const RnConvShape *s) {
    const int64_t fitting = CACHED_LINES / (rn_conv_line_size(s) * s->axis[0].stride);
    return RN_MAX(1, RN_MIN(fitting, LONGEST_ROW / s->out_places));
}

static int64_t channel_stride(const RnConvShape *s) {
    return rn_round_up(cached_frames(s) * s->out_places, RN_LINE);
}

int64_t RN_PER_ISA(sparse_scratch)(const RnConvShape *s) {
    const int64_t by_channel = rn_whole_vectors(s->outs) * (channel_stride(s) + list_size(LONGEST_ROW) / 4);
    return RN_MAX(s->patch_stride, rn_conv_copy_size(s, cached_frames(s)) + by_channel);
}

static void correlate_frames(const RnConvShape *s, RnConvFrames frames, RnConvSums sums, const int64_t *offsets,
                             float *lines) {
    const int64_t positions = frames.count * s->out_places, channels = sums.channels.end - sums.channels.begin;
    const int64_t taps = s->axis[0].taps, stride = channel_stride(s);
    const float *dy = s->call->dy + frames.row * s->out_places * s->outs;
    float *by_channel = lines + rn_conv_copy_size(s, cached_frames(s));
    uint8_t *lists = (uint8_t *)(by_channel + rn_whole_vectors(s->outs) * stride);
    rn_pack_transposed((RnSubmatrix){dy + sums.channels.begin, s->outs, positions, channels}, by_channel, stride);
    for (int64_t c = 0; c < channels; c++)
        list_row(by_channel + c * stride, positions, lists + c * list_size(positions));
    if (s->call->dbias)
        rn_add_up_rows((RnTarget){sums.bias + sums.channels.begin, sums.add}, dy + sums.channels.begin, s->outs,
                       positions, channels);
    RN_PER_ISA(copy_lines)(s, frames, lines);
    for (int64_t tap = 0; tap < taps; tap++) {
        const SparseProduct product = {
            .rows = channels,
            .length = positions,
            .width = rn_conv_stretch(s),
            .a = by_channel,
            .a_stride = stride,
            .lists = lists,
            .b = lines + tap * rn_conv_line_size(s),
            .b_offsets = offsets,
            .y = {sums.filter + sums.channels.begin * s->patch_stride + tap * rn_conv_stretch(s), sums.add},
            .y_stride = s->patch_stride,
            .upcoming = {rn_conv_upcoming_lines(s, frames, tap, taps),
                         share_of(dy + positions * s->outs, positions * s->outs, tap, taps)},
        };
        for (int part = 0; part < parts_of_stretch(s); part++)
            multiply_part(&product, part, parts_of_stretch(s));
    }
}

void RN_PER_ISA(correlate_sparse)(const RnConvShape *s, RnRange rows, RnConvSums sums, float *scratch) {
    int64_t offsets[LONGEST_ROW];
    for (int64_t i = 0; i < cached_frames(s) * s->out_places; i++)
        offsets[i] = i / s->out_places * s->axis[0].stride * rn_conv_line_size(s) +
                     i % s->out_places * s->axis[2].stride * s->ins;
    for (int64_t row = rows.begin; row < rows.end && sums.channels.begin < sums.channels.end; sums.add = true) {
        const RnConvFrames frames = rn_conv_frames_at(s, row, RN_MIN(rows.end, row + cached_frames(s)));
        correlate_frames(s, frames, sums, offsets, scratch);
        row += frames.count;
    }
}

/* The input's gradient: each position of dy times the filter, added to the lines that its patch lies in. */

enum { ROWS_AT_ONCE = 8 };

/* A line of sums, which covers both the patches and a row of dx. */
typedef struct {
    int64_t first_patch, first_input, size;
} SumLine;

static SumLine sum_line(const RnConvShape *s) {
    const int64_t shift = s->axis[2].pad * s->ins, first = RN_MAX(0, -shift);
    return (SumLine){first, first + shift, first + RN_MAX(rn_conv_line_size(s), shift + s->in_places * s->ins)};
}

/* Adds to the lines of `rows` what these frames give them through one tap in time. */
static void spread_tap(const RnConvJob *job, RnConvFrames frames, int64_t tap, RnRange rows, SparseProduct product) {
    const RnConvShape *s = &job->shape;
    const SumLine line = sum_line(s);
    const int64_t frame_size = s->out_places * s->outs, taps = s->axis[0].taps, width = s->in_places * s->ins;
    const float *dy = s->call->dy + frames.row * frame_size;
    const uint8_t *lists = product.lists;
    product.b = job->filter + tap * product.width;
    for (int part = 0; part < parts_of_stretch(s); part++) {
        for (int64_t i = 0; i < frames.count; i++) {
            const int64_t row = frames.first_input + i * s->axis[0].stride + tap;
            if (row < rows.begin || row >= rows.end)
                continue;
            product.a = dy + i * frame_size;
            product.lists = lists + i * s->out_places * list_size(s->outs);
            product.y.data = rn_conv_scratch(job, rows.piece) + (row - rows.begin) * line.size + line.first_patch;
            product.upcoming[0] = share_of(dy + (frames.count + i) * frame_size, frame_size, tap, taps);
            product.upcoming[1] = share_of(s->call->dx.data + row * width, width, tap, taps);
            multiply_part(&product, part, parts_of_stretch(s));
        }
    }
}

/* The rows of dx must be of one sequence. */
static void spread_to_rows(const RnConvJob *job, int64_t sequence, RnRange rows, const int64_t *offsets) {
    const RnConvShape *s = &job->shape;
    const RnConv *call = s->call;
    const RnWindowAxis time = s->axis[0];
    const int64_t origin = call->window.in->offsets[sequence] - time.pad, width = s->in_places * s->ins;
    const int64_t first = rn_divide_up(RN_MAX(0, rows.begin - origin - (time.taps - 1)), time.stride);
    const int64_t reached = rn_divide_up(RN_MAX(0, rows.end - origin), time.stride);
    const RnConvFrames frames = {call->window.out->offsets[sequence] + first,
                                 RN_MIN(reached, rn_layout_length(call->window.out, sequence)) - first,
                                 .first_input = origin + first * time.stride};
    const SumLine line = sum_line(s);
    float *lines = rn_conv_scratch(job, rows.piece);
    uint8_t *lists = (uint8_t *)(lines + ROWS_AT_ONCE * line.size);
    for (int64_t i = 0; i < frames.count * s->out_places; i++)
        list_row(call->dy + (frames.row * s->out_places + i) * s->outs, s->outs, lists + i * list_size(s->outs));
    memset(lines, 0, (size_t)((rows.end - rows.begin) * line.size) * sizeof *lines);
    const SparseProduct product = {.rows = s->out_places,
                                   .length = s->outs,
                                   .width = rn_conv_stretch(s),
                                   .a_stride = s->outs,
                                   .lists = lists,
                                   .b_offsets = offsets,
                                   .y.add = true,
                                   .y_stride = s->axis[2].stride * s->ins};
    for (int64_t tap = 0; frames.count > 0 && tap < time.taps; tap++)
        spread_tap(job, frames, tap, rows, product);
    const RnLastStep finish = {&(RnEpilogue){.factor = call->epilogue.factor}, call->dx, width, width, rows.begin, 0};
    RN_PER_ISA(finish_block)(&finish, lines + line.first_input, line.size, rows.end - rows.begin, width);
}

static void spread(const RnConvJob *job, RnRange rows, RnClaim *claim) {
    const RnLayout *in = job->shape.call->window.in;
    int64_t offsets[LONGEST_ROW];
    for (int64_t out = 0; out < job->shape.outs; out++)
        offsets[out] = out * job->shape.patch_stride;
    for (int64_t row = rows.begin, end; row < rows.end; row = end) {
        const int64_t sequence = rn_sequence_of_row(in, row);
        end = rn_claim_up_to(claim, RN_MIN(RN_MIN(rows.end, row + ROWS_AT_ONCE), in->offsets[sequence + 1]));
        if (end <= row)
            return;
        spread_to_rows(job, sequence, (RnRange){row, end, rows.piece}, offsets);
    }
}

void RN_PER_ISA(sparse_backward_input)(RnDevice *device, const RnConvShape *s) {
    const int64_t rows = s->call->window.in->rows, most_frames = ROWS_AT_ONCE + s->axis[0].taps - 1;
    RnConvJob job = {*s, .pack = RN_PER_ISA(pack_filter_rows), .use = spread};
    job.scratch_size = ROWS_AT_ONCE * sum_line(s).size + most_frames * s->out_places * list_size(s->outs) / 4;
    const int64_t cost = rn_conv_positions(s) * rn_conv_position_cost(s) / rows;
    RN_PER_ISA(run_with_filter)(device, &job, s->outs * s->patch_stride, rows, cost);
}
