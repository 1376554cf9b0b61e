/* With few channels, gathering patches would cost a tenth of the arithmetic. So a few lines at a time are copied once,
 * and the products read them there. */
#include "kernel/cpu/conv_lines.h"

enum { FEWEST_PLACES = 8, POSITIONS_AT_ONCE = 256 };

static bool reads_all_inputs(const RnWindowAxis *axis) {
    return axis->dilation == 1 && axis->stride <= axis->taps;
}

bool RN_PER_ISA(suits_lines)(const RnConvShape *s) {
    return s->call->groups == 1 && rn_axis_is_unused(&s->axis[1]) && s->axis[2].out_size >= FEWEST_PLACES &&
           reads_all_inputs(&s->axis[0]) && reads_all_inputs(&s->axis[2]) && s->patch > 0 &&
           s->patch * rn_round_up(s->outs, RN_PANEL) <= RN_SMALL_FILTER;
}

static int64_t most_frames(const RnConvShape *s) {
    return RN_MAX(1, POSITIONS_AT_ONCE / s->out_places);
}

static int64_t copy_size(const RnConvShape *s) {
    return rn_conv_copy_size(s, most_frames(s));
}

static RnConvFrames frames_at(const RnConvShape *s, int64_t row, int64_t end) {
    return rn_conv_frames_at(s, row, RN_MIN(end, row + most_frames(s)));
}

void RN_PER_ISA(copy_lines)(const RnConvShape *s, RnConvFrames frames, float *to) {
    const int64_t size = rn_conv_line_size(s), width = s->in_places * s->ins, shift = s->axis[2].pad * s->ins;
    const int64_t begin = RN_MAX(0, shift), end = RN_MIN(size, shift + width);
    for (int64_t i = 0, row = frames.first_input; i < rn_conv_lines_of(s, frames.count); i++, row++, to += size) {
        if (row < frames.low || row >= frames.high || begin >= end) {
            memset(to, 0, (size_t)size * sizeof *to);
            continue;
        }
        memset(to, 0, (size_t)begin * sizeof *to);
        memcpy(to + begin, s->call->x + row * width + begin - shift, (size_t)(end - begin) * sizeof *to);
        memset(to + end, 0, (size_t)(size - end) * sizeof *to);
    }
    rn_vec_store(to, rn_vec_zero());
}

static void convolve_frames(const RnConvJob *job, RnConvFrames frames, float *lines) {
    const RnConvShape *s = &job->shape;
    const int64_t stretch = rn_conv_stretch(s);
    RN_PER_ISA(copy_lines)(s, frames, lines);
    for (int64_t i = 0; i < frames.count; i++) {
        RnLastStep finish = {&s->call->epilogue, s->call->y, s->outs, s->outs, (frames.row + i) * s->out_places, 0};
        const RnBlockProduct block = {.m = s->out_places,
                                      .a = lines + i * s->axis[0].stride * rn_conv_line_size(s),
                                      .a_stride = s->axis[2].stride * s->ins,
                                      .stretches = {stretch, .a_skip = rn_conv_line_size(s) - stretch},
                                      .upcoming = {rn_conv_upcoming_lines(s, frames, i, frames.count)}};
        RN_PER_ISA(multiply_by_filter)(job, 0, block, &finish);
    }
}

static void convolve_rows(const RnConvJob *job, RnRange rows, RnClaim *claim) {
    for (int64_t row = rows.begin; row < rows.end;) {
        RnConvFrames frames = frames_at(&job->shape, row, rows.end);
        frames.count = rn_claim_up_to(claim, row + frames.count) - row;
        if (frames.count <= 0)
            return;
        convolve_frames(job, frames, rn_conv_scratch(job, rows.piece));
        row += frames.count;
    }
}

void RN_PER_ISA(convolve_lines)(RnDevice *device, const RnConvShape *s, RnPackFilter *pack) {
    RnConvJob job = {*s, .scratch_size = copy_size(s), .k = s->patch, .n = s->outs, .pack = pack, .use = convolve_rows};
    const int64_t cost = s->out_places * rn_conv_position_cost(s);
    RN_PER_ISA(run_with_filter)(device, &job, rn_conv_packed_size(&job), s->call->window.out->rows, cost);
}

int64_t RN_PER_ISA(lines_scratch)(const RnConvShape *s) {
    return RN_MAX(s->patch_stride, copy_size(s) + most_frames(s) * s->out_places * s->outs);
}

static void correlate_frames(const RnConvShape *s, RnConvFrames frames, RnConvSums sums, float *lines) {
    const RnWindowAxis time = s->axis[0], across = s->axis[2];
    const int64_t positions = frames.count * s->out_places, channels = sums.channels.end - sums.channels.begin;
    const int64_t stretch = rn_conv_stretch(s), step = across.stride * s->ins;
    const float *dy = s->call->dy + frames.row * s->out_places * s->outs;
    float *tiles = lines + copy_size(s);
    RN_PER_ISA(copy_lines)(s, frames, lines);
    RN_PER_ISA(pack_tiles)((RnMatrix){dy + sums.channels.begin, s->outs, true}, channels, positions, tiles);
    if (s->call->dbias)
        rn_add_up_rows((RnTarget){sums.bias + sums.channels.begin, sums.add}, dy + sums.channels.begin, s->outs,
                       positions, channels);
    for (int64_t tap = 0; tap < time.taps; tap++) {
        const RnRange next_dy = rn_range_of(positions * s->outs, (int)tap, (int)time.taps);
        const RnBlockProduct block = {
            .m = channels,
            .n = stretch,
            .k = positions,
            .a = tiles,
            .a_is_tiled = true,
            .b = lines + tap * rn_conv_line_size(s),
            .b_step = step,
            .b_panel_stride = RN_PANEL,
            .stretches = {s->out_places, .b_skip = time.stride * rn_conv_line_size(s) - s->out_places * step},
            .y = {sums.filter + sums.channels.begin * s->patch_stride + tap * stretch, sums.add},
            .y_stride = s->patch_stride,
            .upcoming = {rn_conv_upcoming_lines(s, frames, tap, time.taps),
                         {dy + positions * s->outs + next_dy.begin, 1, next_dy.end - next_dy.begin, 0}},
        };
        RN_PER_ISA(multiply_block)(&block);
    }
}

void RN_PER_ISA(correlate_lines)(const RnConvShape *s, RnRange rows, RnConvSums sums, float *scratch) {
    for (int64_t row = rows.begin; row < rows.end; sums.add = true) {
        const RnConvFrames frames = frames_at(s, row, rows.end);
        correlate_frames(s, frames, sums, scratch);
        row += frames.count;
    }
}
