#include "autograd/ops.h"

static RnTarget gradient_of(RnTape *tape, RnTensor *logits, const RnLossSink *sink) {
    if (sink->weight == 0 || !rn_tape_will_record(tape, RN_INPUTS(logits)))
        return (RnTarget){0};
    if (sink->last_reader && logits->is_spare && !logits->gradient) {
        logits->gradient = logits->data;
        return (RnTarget){logits->gradient, false};
    }
    return rn_tape_gradient(tape, logits);
}

static void add_up(RnTape *tape, const float *losses, int64_t count, const RnLossSink *sink) {
    RN_LAUNCH(tape, reduce, 0, .op = RN_REDUCE_SUM, .segments = 1, .length = count, .columns = 1, .x = losses,
              .y = {sink->sum, false});
}

static void compare_with(RnTape *tape, const RnTensor *logits, const RnTensor *targets, RnCrossEntropy *args) {
    args->rows = rn_tensor_count(targets);
    args->classes = rn_tensor_channels(logits);
    args->logits = logits->data;
    args->targets = targets->data;
    args->losses = rn_tape_take(tape, args->rows);
}

void rn_op_cross_entropy(RnTape *tape, RnTensor *logits, const RnTensor *targets, RnCrossEntropy options,
                         const RnLossSink *sink) {
    compare_with(tape, logits, targets, &options);
    options.weight = sink->weight;
    options.dlogits = gradient_of(tape, logits, sink);
    RN_LAUNCH_WITH(tape, cross_entropy, 0, &options);
    add_up(tape, options.losses, options.rows, sink);
}

void rn_op_frame_error(RnTape *tape, const RnTensor *logits, const RnTensor *targets, const RnLossSink *sink) {
    RnCrossEntropy args = {0};
    compare_with(tape, logits, targets, &args);
    RN_LAUNCH_WITH(tape, frame_error, 0, &args);
    add_up(tape, args.losses, args.rows, sink);
}

void rn_op_full_sum(RnTape *tape, RnFullSumLaunch *kernel, RnTensor *logits, const RnTensor *targets, RnFullSum options,
                    const RnLossSink *sink) {
    options.labels = targets->layout;
    options.classes = rn_tensor_channels(logits);
    options.logits = logits->data;
    options.targets = targets->data;
    options.weight = sink->weight;
    options.losses = rn_tape_take(tape, options.labels->count);
    options.dlogits = gradient_of(tape, logits, sink);
    kernel(tape, 0, &options);
    add_up(tape, options.losses, options.labels->count, sink);
}

void rn_op_sum_as_loss(RnTape *tape, RnTensor *x, const RnLossSink *sink) {
    add_up(tape, x->data, rn_tensor_count(x), sink);
    if (sink->weight != 0 && rn_tape_will_record(tape, RN_INPUTS(x)))
        RN_LAUNCH(tape, binary, 0, .op = RN_ADD, .rows = x->rows, .columns = rn_tensor_width(x),
                  .a = {.constant = sink->weight}, .y = rn_tape_gradient(tape, x));
}
