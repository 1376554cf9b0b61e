#include "nn/release.h"

enum { TAGS_SHOWN = 12, TAG_BYTES_SHOWN = 48 };

RnPass *rn_pass_new(RnNetwork *network, RnProfile *profile) {
    RnPass *pass = RN_NEW(RnPass);
    pass->wanted = rn_alloc(network->modules.count, sizeof *pass->wanted);
    pass->network = network;
    pass->run = (RnRun){.network = network, .tape = &pass->tape, .wanted = pass->wanted};
    rn_tape_init(&pass->tape, network->params.device, profile);
    return pass;
}

void rn_pass_free(RnPass *pass) {
    if (!pass)
        return;
    rn_tape_free(&pass->tape);
    free(pass->wanted);
    free(pass);
}

size_t rn_pass_peak_bytes(const RnPass *pass) {
    return pass->tape.heap.peak;
}

bool rn_pass_want(RnPass *pass, const char *output, RnError *err) {
    if (!rn_network_shape(pass->network, output, err))
        return false;
    pass->wanted[rn_network_find(pass->network, output)->id] = true;
    return true;
}

/* Whatever else runs between two training steps may be there to try other weights. */
static void choose_dtypes(RnTape *tape, RnParams *params) {
    const bool is_typed = tape->recording && tape->device->precision == RN_PRECISION_BFLOAT16;
    tape->activations = is_typed ? RN_BF16 : RN_F32;
    if (is_typed)
        rn_params_round(params);
    else
        params->rounded_is_current = false;
    tape->has_rounded_weights = params->rounded_is_current;
}

void rn_pass_begin(RnPass *pass, const RnRecord *records, size_t count, const RnPassMode *mode) {
    RnTape *tape = &pass->tape;
    RnRun *run = &pass->run;
    RnParams *params = &pass->network->params;
    rn_tape_reset(tape);
    const char **tags = RN_HOST_ARRAY(tape, const char *, count);
    for (size_t i = 0; i < count; i++)
        tags[i] = records[i].tag ? records[i].tag : "";
    tape->tags = tags;
    tape->recording = mode->training && params->gradients;
    tape->check_finite = mode->check_finite;
    choose_dtypes(tape, params);
    tape->heap.is_spacious = !params->gradients;
    tape->random_key = rn_random_fold(rn_random_fold(0, mode->seed), (uint64_t)mode->step);
    for (size_t i = 0; i < params->list.count; i++)
        params->list.items[i]->tensor.pending_uses = 0;
    tape->without_chance = mode->without_chance;
    run->network = mode->variant ? mode->variant : pass->network;
    run->wanted = mode->variant ? RN_HOST_ARRAY(tape, bool, run->network->modules.count) : pass->wanted;
    run->mode = *mode;
    run->records = records;
    run->values = RN_HOST_ARRAY(tape, RnTensor *, run->network->modules.count);
    rn_run_count_readers(run);
    run->root = rn_tape_layout(tape, NULL, (int64_t)count, NULL);
    pass->start = rn_tape_mark(tape);
}

bool rn_pass_check(const RnPass *pass, RnTape *tape, RnError *err) {
    if (rn_tape_check(tape, err))
        return true;
    const int64_t count = pass->run.root->rows;
    RnBuffer text = {0};
    rn_buffer_format(&text, "%s (batch:", err->message);
    for (int64_t i = 0; i < RN_MIN(count, TAGS_SHOWN); i++)
        rn_buffer_format(&text, "%s %.*s", i ? "," : "", TAG_BYTES_SHOWN, pass->tape.tags[i]);
    if (count > TAGS_SHOWN)
        rn_buffer_format(&text, " and %lld more", (long long)count - TAGS_SHOWN);
    rn_fail_as(err, tape->error.kind, "%s)", rn_buffer_text(&text));
    err->names_sequence = true;
    rn_buffer_free(&text);
    return false;
}

const RnTensor *rn_pass_output(RnPass *pass, const char *output, RnError *err) {
    RnNetwork *variant = pass->run.mode.variant;
    if (variant ? !rn_network_shape(variant, output, err) : !rn_pass_want(pass, output, err))
        return NULL;
    const RnModule *module = rn_network_find(pass->run.network, output);
    rn_run_keep_value(&pass->run, module);
    RnTensor *value = rn_op_as(&pass->tape, rn_run_value(&pass->run, module), RN_F32);
    if (!rn_pass_check(pass, &pass->tape, err))
        return NULL;
    value->is_spare = false;
    return value;
}

bool rn_pass_download(RnPass *pass, const RnTensor *tensor, RnArray *arrays, RnError *err) {
    float *host = rn_tape_download(&pass->tape, tensor->data, rn_tensor_count(tensor));
    if (!rn_pass_check(pass, &pass->tape, err))
        return false;
    const RnLayout *layout = tensor->layout;
    const bool is_lattice = rn_layout_is_lattice(layout);
    for (int64_t i = 0; i < pass->run.root->rows; i++) {
        const int64_t run = is_lattice ? layout->parent->offsets[i] : i;
        RnArray *array = &arrays[i];
        *array = (RnArray){.dtype = tensor->dtype, .data = host + layout->offsets[run] * rn_tensor_width(tensor)};
        if (is_lattice)
            array->shape[array->ndim++] = rn_layout_length(layout->parent, i);
        if (layout->parent)
            array->shape[array->ndim++] = is_lattice && array->shape[0] == 0 ? 0 : rn_layout_length(layout, run);
        for (int axis = 0; axis < tensor->axes.ndim; axis++)
            array->shape[array->ndim++] = tensor->axes.size[axis];
    }
    return true;
}

/* The losses that only report go first, so that the last one to train on some logits may write over them. */
static bool is_last_reader(const RnPass *pass, size_t index) {
    const RnLoss *losses = pass->run.network->losses.items;
    RnTensor *const *values = pass->run.values;
    const void *data = values[losses[index].from->id]->data;
    for (size_t i = 0; i < pass->run.network->losses.count; i++)
        if ((i > index && rn_loss_trains(&losses[i]) && values[losses[i].from->id]->data == data) ||
            (losses[i].target && values[losses[i].target->id]->data == data))
            return false;
    return true;
}

static void compute_loss(RnPass *pass, size_t index, float gradient_scale, float *sum, RnLossCount *count) {
    const RnLoss *loss = &pass->run.network->losses.items[index];
    RnTape *tape = &pass->tape;
    const float weight = rn_loss_trains(loss) ? gradient_scale * (float)loss->info.scale : 0;
    RnLossCall call = {.tape = tape,
                       .loss = loss,
                       .x = pass->run.values[loss->from->id],
                       .target = loss->target ? rn_op_as(tape, pass->run.values[loss->target->id], RN_F32) : NULL,
                       .per = loss->per ? rn_op_as(tape, pass->run.values[loss->per->id], RN_F32) : NULL,
                       .count = count,
                       .sink = {.sum = sum, .weight = weight, .last_reader = is_last_reader(pass, index)}};
    *count = (RnLossCount){0};
    tape->path = loss->path;
    loss->type->compute(loss->self, &call);
    if (pass->run.mode.check_finite && !rn_tape_is_finite(tape, sum, 1))
        rn_tape_fail(tape, "the loss is not finite");
    tape->path = NULL;
}

static void add_l2_gradients(RnPass *pass, float gradient_scale) {
    const RnParams *params = &pass->network->params;
    for (size_t i = 0; i < params->list.count; i++) {
        const RnParam *param = params->list.items[i];
        if (param->l2 > 0 && param->tensor.needs_gradient)
            RN_LAUNCH(&pass->tape, unary, 0, .op = RN_IDENTITY, .rows = param->tensor.rows,
                      .columns = rn_tensor_width(&param->tensor), .x = param->tensor.data,
                      .scale = 2 * (float)param->l2 * gradient_scale, .y = {param->tensor.gradient, true});
    }
}

/* They change statistics, which all of their sources must have read before. */
static void run_last_nodes(RnRun *run) {
    const RnModules *nodes = &run->network->last_nodes;
    for (size_t i = 0; run->mode.training && i < nodes->count; i++)
        for (size_t k = 0; k < nodes->items[i]->reads.count; k++)
            rn_run_value(run, nodes->items[i]->reads.items[k]);
    for (size_t i = 0; run->mode.training && i < nodes->count; i++)
        rn_run_value(run, nodes->items[i]);
}

bool rn_pass_losses(RnPass *pass, float gradient_scale, float *sums, RnLossCount *counts, RnError *err) {
    const RnLoss *losses = pass->run.network->losses.items;
    const size_t count = pass->run.network->losses.count;
    for (size_t i = 0; i < count; i++) {
        rn_run_value(&pass->run, losses[i].from);
        if (losses[i].target)
            rn_run_value(&pass->run, losses[i].target);
        if (losses[i].per)
            rn_run_value(&pass->run, losses[i].per);
    }
    run_last_nodes(&pass->run);
    for (int training = 0; training < 2; training++)
        for (size_t i = 0; i < count && !rn_tape_failed(&pass->tape); i++)
            if (rn_loss_trains(&losses[i]) == training)
                compute_loss(pass, i, gradient_scale, sums + i, &counts[i]);
    if (pass->tape.recording)
        add_l2_gradients(pass, gradient_scale);
    return rn_pass_check(pass, &pass->tape, err);
}

typedef struct {
    RnGradientReady *ready;
    void *context;
} Listener;

enum { ANNOUNCED = -1 };

static void announce(void *context, RnTensor *parameter) {
    const Listener *listener = context;
    parameter->pending_uses = ANNOUNCED;
    listener->ready(listener->context, (const RnParam *)(void *)((char *)parameter - offsetof(RnParam, tensor)));
}

bool rn_pass_backward(RnPass *pass, RnGradientReady *ready, void *context, RnError *err) {
    const RnParams *params = &pass->network->params;
    Listener listener = {ready, context};
    rn_tape_backward(&pass->tape, pass->start, ready ? announce : NULL, &listener);
    if (!rn_pass_check(pass, &pass->tape, err))
        return false;
    for (size_t i = 0; ready && i < params->list.count; i++)
        if (params->list.items[i]->trainable && params->list.items[i]->tensor.pending_uses != ANNOUNCED)
            announce(&listener, &params->list.items[i]->tensor);
    return true;
}
