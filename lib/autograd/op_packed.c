/* The operations on packed weights. Only inference has those, so there are no gradients. */
#include "autograd/op_packed.h"

#include "kernel/packed.h"

#include <assert.h>

static RnTensor *multiply(RnTape *tape, RnPackedProduct call, RnTensor *x, const RnTensor *bias, RnTensor *y) {
    assert(!rn_tape_will_record(tape, RN_INPUTS(x)));
    const RnMatrixForm *form = &call.weights->form;
    call.rows = rn_tensor_count(y) / (form->groups * form->columns);
    call.x = x->data;
    call.epilogue.bias = bias ? bias->data : NULL;
    call.y = y->data;
    y->digests = call.digests;
    y->is_spare = !y->digests; /* which would be stale if it were overwritten */
    if (rn_tape_failed(tape))
        return y;
    RnPackedWeights fetched = *call.weights;
    if (fetched.fetch && !fetched.fetch(fetched.fetch_context, &fetched, &tape->error))
        return y;
    call.weights = &fetched;
    tape->device->packed->multiply(tape->device, &call);
    if (!rn_device_check(tape->device, &tape->error) && tape->path)
        rn_wrap(&tape->error, "%s", tape->path);
    return y;
}

RnTensor *rn_op_packed_linear(RnTape *tape, RnTensor *x, const RnPackedWeights *weights, const RnTensor *bias,
                              const RnFinish *finish) {
    RnPackedProduct call = {weights, .epilogue = {.activation = finish->activation,
                                                  .dropout = finish->dropout,
                                                  .scale = finish->scale,
                                                  .residual = finish->residual ? finish->residual->data : NULL}};
    const RnAxes axes = rn_axes_with_channels(x->axes, weights->form.columns);
    if (weights->form.columns == tape->logit_count && axes.ndim == 1)
        call.digests = RN_HOST_ARRAY(tape, RnDigest, x->rows * rn_digest_count(tape->logit_count));
    return multiply(tape, call, x, bias, rn_tape_tensor(tape, x->layout, x->rows, axes));
}

RnTensor *rn_op_packed_conv(RnTape *tape, RnTensor *x, const RnPackedWeights *weights, const RnTensor *bias,
                            RnAxes axes, const RnConv *options) {
    const RnPackedProduct call = {weights, .window = options->window, .epilogue = options->epilogue};
    return multiply(tape, call, x, bias, rn_tape_tensor(tape, call.window.out, call.window.out->rows, axes));
}

RnTensor *rn_op_packed_embed(RnTape *tape, const RnPackedWeights *table, const RnTensor *labels) {
    const RnAxes axes = rn_axes_inserted(labels->axes, labels->axes.ndim, rn_matrix_depth(&table->form));
    RnTensor *y = rn_tape_tensor(tape, labels->layout, labels->rows, axes);
    if (!rn_tape_failed(tape))
        rn_packed_gather(table, labels->data, rn_tensor_count(labels), y->data);
    return y;
}
