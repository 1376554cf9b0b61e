#include "nn/module.h"

#include <string.h>

typedef struct {
    int64_t out_dim;
    bool with_bias;
    const RnValue *activation;

    RnUnaryOp function;
    bool transposed;
    RnTensor *weight, *bias;
} Linear;

#define OUT_DIM RN_OPT_INT(Linear, out_dim, RN_DIM_RANGE, .help = "the output's channels; inferred if a loss reads it")
#define ACTIVATION RN_OPT_VALUE(Linear, activation, .help = "a function such as \"relu\", applied to the result")

static const RnOptionSpec linear_options[] = {
    OUT_DIM,
    RN_OPT_BOOL(Linear, with_bias, .fallback = "True", .help = "adds a bias"),
    ACTIVATION,
    {0},
};

static const RnOptionSpec embedding_options[] = {OUT_DIM, ACTIVATION, {0}};

static RnShape embedded_shape(RnBuild *build, int64_t out_dim) {
    RnShape shape = *build->in;
    if (!shape.classes)
        rn_build_fail(build, "the number of the input's classes is unknown; state its dim in extern_data");
    shape.sparse = false;
    shape.classes = 0;
    shape.axes.size[shape.axes.ndim++] = out_dim;
    return shape;
}

static void init(void *self, RnBuild *build) {
    Linear *m = self;
    const RnShape *in = build->in;
    if (!in->sparse && rn_build_is(build, "Embedding"))
        rn_build_fail(build, "the input is %s, expected labels", rn_shape_describe(in).text);
    m->out_dim = rn_build_out_dim(build, m->out_dim);
    m->function = rn_build_activation(build, m->activation);
    *build->out = in->sparse ? embedded_shape(build, m->out_dim) : rn_shape_with_channels(*build->out, m->out_dim);

    /* An output layer that is tied to an embedding reads the same table the other way round. */
    const RnModule *shared = build->module->shares;
    m->transposed = !in->sparse && shared && shared->params.count &&
                    strcmp(shared->params.items[0]->module_class, "Embedding") == 0;
    const int64_t in_dim = in->sparse ? in->classes : rn_axes_channels(&in->axes);
    m->weight = m->transposed ? RN_PARAM(build, "weight", RN_INIT_GLOROT, m->out_dim, in_dim)
                              : RN_PARAM(build, "weight", RN_INIT_GLOROT, in_dim, m->out_dim);
    if (m->with_bias)
        m->bias = RN_PARAM(build, "bias", RN_INIT_ZEROS, m->out_dim);
}

static RnTensor *product(const Linear *m, RnTape *tape, RnTensor *x, const RnFinish *finish) {
    if (x->dtype == RN_F32)
        return rn_op_linear(tape, x, m->weight, m->transposed, m->bias, finish);
    RnTensor *y = rn_op_embed(tape, m->weight, x);
    return rn_op_finish(tape, m->bias ? rn_op_binary(tape, RN_ADD, y, m->bias) : y, finish);
}

static RnTensor *forward(const void *self, const RnCall *call) {
    const Linear *m = self;
    RnFinish rest = *call->finish;
    const RnUnaryOp first = rn_finish_take_activation(&rest, m->function);
    if (rest.activation != RN_IDENTITY)
        return rn_op_finish(call->tape, product(m, call->tape, call->x, &(RnFinish){.activation = first}), &rest);
    rest.activation = first;
    return product(m, call->tape, call->x, &rest);
}

const RnModuleType rn_module_linear = {
    .help = "x weight + bias, over the channels. Labels count as one-hot vectors. With `share` naming an Embedding, it "
            "uses that table transposed.",
    .size = sizeof(Linear),
    .options = linear_options,
    .init = init,
    .forward = forward,
    .takes_labels = true,
    .finishes = true};

const RnModuleType rn_module_embedding = {.help = "The row of `weight` for each label.",
                                          .size = sizeof(Linear),
                                          .options = embedding_options,
                                          .init = init,
                                          .forward = forward,
                                          .takes_labels = true,
                                          .finishes = true};
