#include "nn/in_parts.h"

#include "nn/graph.h"

/* The most floats in a part of the widest value. Groups are the larger, since each reads many more weights. */
enum { STRETCH_FLOATS = 4 << 20, GROUP_FLOATS = 2 * STRETCH_FLOATS };

static bool is_independent(const RnRun *run, const RnModule *module) {
    if (module->mixes_sequences || (module->parent && (module->is_read || run->wanted[module->id])))
        return false;
    for (size_t i = 0; i < module->children.count; i++)
        if (!is_independent(run, module->children.items[i]))
            return false;
    return true;
}

static bool may_split(const RnRun *run, const RnModule *module, const RnTensor *x) {
    const RnModule *node = module->node;
    if (!run->tape->device->is_host || run->mode.training || run->outer || rn_tape_failed(run->tape))
        return false;
    if (node->reads.count != 1 || node->type->separate_sources || module->children.count == 0 || !x)
        return false;
    const bool has_floats_over_time = x->dtype == RN_F32 && x->layout && x->layout->parent;
    return has_floats_over_time && !rn_layout_is_lattice(x->layout) && module->shape.frames && !module->shape.labels &&
           !module->shape.sparse;
}

/* Some rows of x, as sequences of these lengths. */
static RnTensor *part_of(RnTape *tape, const RnTensor *x, int64_t first_row, int64_t count, const int64_t *lengths) {
    const RnLayout *layout = rn_tape_layout(tape, rn_tape_layout(tape, NULL, count, NULL), count, lengths);
    return rn_tape_view(tape, layout, layout->rows, x->axes, (float *)x->data + first_row * rn_tensor_width(x));
}

static void put_rows(RnTape *tape, const RnTensor *part, RnTensor *whole, int64_t first_row) {
    if (!rn_tape_failed(tape))
        RN_LAUNCH(tape, copy, 0, .size = {1, 1, 1, rn_tensor_count(part)}, .from_stride = {0, 0, 0, 1},
                  .to_stride = {0, 0, 0, 1}, .from = part->data,
                  .to = {.data = (float *)whole->data + first_row * rn_tensor_width(whole)});
}

/* The floats of the widest value, for each input frame of so many seconds. */
static double widest_value(const RnModule *module, double frame_seconds) {
    const double own_seconds = module->shape.frame_seconds;
    const double frames = frame_seconds > 0 && own_seconds > 0 ? frame_seconds / own_seconds : 1;
    double widest = frames * (double)rn_axes_count(&module->shape.axes);
    for (size_t i = 0; i < module->children.count; i++)
        widest = RN_MAX(widest, widest_value(module->children.items[i], frame_seconds));
    return widest;
}

static RnTensor *run_group(RnRun *run, const RnModule *node, const RnTensor *x, int64_t first, int64_t end) {
    RnTape *tape = run->tape;
    int64_t *lengths = rn_tape_lengths(tape, end - first);
    for (int64_t i = first; i < end; i++)
        lengths[i - first] = rn_layout_length(x->layout, i);
    RnTensor *part = part_of(tape, x, x->layout->offsets[first], end - first, lengths);
    tape->tags += first;
    RnTensor *y = rn_call(&(RnCall){.run = run}, node, part);
    tape->tags -= first;
    return y;
}

static RnTensor *join_groups(RnTape *tape, const RnLayout *root, RnTensor *const *groups, size_t count) {
    int64_t *lengths = rn_tape_lengths(tape, root->rows), *next = lengths;
    for (size_t i = 0; i < count; i++)
        for (int64_t sequence = 0; sequence < groups[i]->layout->count; sequence++)
            *next++ = rn_layout_length(groups[i]->layout, sequence);
    const RnLayout *layout = rn_tape_layout(tape, root, root->rows, lengths);
    RnTensor *y = rn_tape_tensor(tape, layout, layout->rows, groups[0]->axes);
    for (int64_t i = 0, row = 0; i < (int64_t)count; row += groups[i++]->rows)
        put_rows(tape, groups[i], y, row);
    return y;
}

/* A sequence that may need stretches is alone, so that its result does not depend on the batch. */
static int64_t end_of_group(const RnLayout *layout, int64_t first, double widest) {
    int64_t end = first;
    while (end < layout->count && (double)rn_layout_length(layout, end) * widest <= STRETCH_FLOATS &&
           (double)(layout->offsets[end + 1] - layout->offsets[first]) * widest <= GROUP_FLOATS)
        end++;
    return RN_MAX(end, first + 1);
}

RnTensor *rn_run_in_groups(RnRun *run, const RnModule *node, RnTensor *x) {
    if (!may_split(run, node, x) || x->layout->count < 2)
        return NULL;
    const RnLayout *layout = x->layout;
    const double widest = widest_value(node, node->reads.items[0]->shape.frame_seconds);
    if (end_of_group(layout, 0, widest) == layout->count || !is_independent(run, node))
        return NULL;
    RnTape *tape = run->tape;
    /* Where the lengths stay, a group's result goes to its place at once. */
    RnTensor *y = node->has_new_time ? NULL : rn_tape_tensor(tape, layout, layout->rows, node->shape.axes);
    RnTensor **groups = RN_HOST_ARRAY(tape, RnTensor *, layout->count);
    size_t count = 0;
    for (int64_t first = 0, end; first < layout->count && !rn_tape_failed(tape); first = end) {
        end = end_of_group(layout, first, widest);
        const RnTapeMark mark = rn_tape_mark(tape);
        groups[count++] = run_group(run, node, x, first, end);
        if (y) {
            put_rows(tape, groups[count - 1], y, layout->offsets[first]);
            rn_tape_release(tape, mark);
        }
    }
    return rn_tape_failed(tape) ? x : y ? y : join_groups(tape, layout->parent, groups, count);
}

static bool is_frame_wise(const RnModule *module) {
    for (size_t i = 0; i < module->children.count; i++)
        if (!is_frame_wise(module->children.items[i]))
            return false;
    return !module->follows_frames;
}

static bool works_on_stretches(const RnRun *run, const RnModule *layer) {
    return layer->shape.frames && !layer->shape.sparse && is_independent(run, layer) &&
           (layer->window_span || layer->takes_moments || is_frame_wise(layer));
}

/* The first layers of a chain on one sequence, as a single window. */
typedef struct {
    const RnCall *call;
    size_t count;
    int64_t span, stride;
    int64_t frames, frames_at_once; /* of its result */
} Chain;

static Chain chain_of(const RnCall *call, size_t count) {
    Chain chain = {call, count, .span = 1, .stride = 1};
    const int64_t rows = call->x->rows;
    double widest = 1; /* floats for each frame of the input */
    for (size_t i = 0; i < count && chain.span <= rows && chain.stride <= rows; i++) {
        const RnModule *layer = call->module->children.items[i];
        if (layer->window_span) {
            chain.span += (layer->window_span - 1) * chain.stride;
            chain.stride *= layer->window_stride;
        }
        widest = RN_MAX(widest, widest_value(layer, 0) / (double)chain.stride);
    }
    chain.frames = chain.span <= rows && chain.stride <= rows ? (rows - chain.span) / chain.stride + 1 : 0;
    /* Stretches overlap by less than a span, which is to be a small share of them. */
    const int64_t most = RN_MAX((int64_t)(STRETCH_FLOATS / widest), 16 * chain.span) / chain.stride + 1;
    const int64_t stretches = RN_MAX((chain.frames + most - 1) / most, 1);
    chain.frames_at_once = (chain.frames + stretches - 1) / stretches;
    return chain;
}

static RnTensor *run_stretch(const Chain *chain, int64_t first) {
    const RnCall *call = chain->call;
    const RnTapeMark mark = rn_tape_mark(call->tape);
    const int64_t length = (RN_MIN(chain->frames_at_once, chain->frames - first) - 1) * chain->stride + chain->span;
    RnTensor *x = part_of(call->tape, call->x, first * chain->stride, 1, &length);
    for (size_t i = 0; i < chain->count; i++) {
        x = rn_call(call, call->module->children.items[i], x);
        rn_tape_sweep(call->tape, mark, x);
    }
    return x;
}

/* Adds a stretch to the means and sums of squared deviations of the frames `before` it, by Chan's rule. */
static void add_moments(RnTape *tape, RnTensor *x, int64_t before, double *means, double *squares) {
    const int64_t channels = rn_tensor_width(x);
    float *own = rn_op_fill(tape, NULL, (RnAxes){1, {2 * channels}}, 0)->data;
    if (rn_tape_failed(tape))
        return;
    const RnBatchNorm measuring = {
        .eps = 1, .from_batch = true, .momentum = 1, .running_mean = own, .running_variance = own + channels};
    rn_op_batch_norm(tape, x, NULL, NULL, measuring);
    const float *found = rn_tape_download(tape, own, 2 * channels);
    const double rows = (double)x->rows, share = rows / ((double)before + rows);
    for (int64_t c = 0; found && c < channels; c++) {
        const double gap = found[c] - means[c];
        means[c] += gap * share;
        squares[c] += found[channels + c] * rows + gap * gap * share * (double)before;
    }
}

static RnSequenceMoments measure(const Chain *chain, int64_t channels) {
    RnTape *tape = chain->call->tape;
    double *means = RN_HOST_ARRAY(tape, double, channels), *squares = RN_HOST_ARRAY(tape, double, channels);
    for (int64_t first = 0; first < chain->frames && !rn_tape_failed(tape); first += chain->frames_at_once) {
        const RnTapeMark mark = rn_tape_mark(tape);
        add_moments(tape, run_stretch(chain, first), first, means, squares);
        rn_tape_release(tape, mark);
    }
    float *mean = RN_HOST_ARRAY(tape, float, channels), *variance = RN_HOST_ARRAY(tape, float, channels);
    for (int64_t c = 0; c < channels; c++) {
        mean[c] = (float)means[c];
        variance[c] = (float)(squares[c] / (double)chain->frames);
    }
    return (RnSequenceMoments){(float *)rn_tape_upload(tape, mean, channels),
                               (float *)rn_tape_upload(tape, variance, channels)};
}

RnTensor *rn_call_in_stretches(const RnCall *call, size_t *count) {
    RnRun *run = call->run;
    RnTape *tape = call->tape;
    RnModule *const *layers = call->module->children.items;
    *count = 0;
    if (!may_split(run, call->module, call->x) || call->x->layout->count != 1 || run->moments)
        return call->x;
    size_t local = 0;
    while (local < call->module->children.count && works_on_stretches(run, layers[local]))
        local++;
    const Chain chain = chain_of(call, local);
    if (local < 2 || chain.frames <= chain.frames_at_once)
        return call->x;

    run->moments = RN_HOST_ARRAY(tape, RnSequenceMoments, run->network->modules.count);
    for (size_t i = 0; i < local; i++) {
        const Chain before = chain_of(call, i);
        if (layers[i]->takes_moments)
            run->moments[layers[i]->id] = measure(&before, rn_axes_count(&layers[i]->shape.axes));
    }
    const RnLayout *layout = call->x->layout;
    if (chain.frames != layout->rows)
        layout = rn_tape_layout(tape, layout->parent, 1, &chain.frames);
    RnTensor *y = rn_tape_tensor(tape, layout, chain.frames, layers[local - 1]->shape.axes);
    for (int64_t first = 0; first < chain.frames && !rn_tape_failed(tape); first += chain.frames_at_once) {
        const RnTapeMark mark = rn_tape_mark(tape);
        put_rows(tape, run_stretch(&chain, first), y, first);
        rn_tape_release(tape, mark);
    }
    run->moments = NULL;
    *count = local;
    return y;
}

const RnSequenceMoments *rn_call_moments(const RnCall *call) {
    return call->run->moments ? &call->run->moments[call->module->id] : NULL;
}
