/* The norms that take their statistics from a single frame. */
#include "nn/module.h"

typedef struct {
    double eps;
    bool with_bias;
    int64_t num_groups;

    bool centred;
    RnTensor *scale, *bias;
} Norm;

#define EPS RN_OPT_FLOAT(Norm, eps, .fallback = "1e-6", RN_AT_LEAST(0), .help = "added under the square root")
#define WITH_BIAS(default) RN_OPT_BOOL(Norm, with_bias, .fallback = (default), .help = "adds a bias")

static const RnOptionSpec layer_options[] = {EPS, WITH_BIAS("True"), {0}};
static const RnOptionSpec rms_options[] = {EPS, WITH_BIAS("False"), {0}};
static const RnOptionSpec group_options[] = {
    RN_OPT_INT(Norm, num_groups, .required = true, RN_DIM_RANGE, .help = "equal parts of the channels"),
    EPS,
    WITH_BIAS("True"),
    {0},
};

static void init(void *self, RnBuild *build) {
    Norm *m = self;
    const int64_t channels = rn_axes_channels(&build->in->axes);
    m->centred = !rn_build_is(build, "RMSNorm");
    m->num_groups = RN_MAX(m->num_groups, 1);
    if (channels % m->num_groups)
        rn_build_fail(build, "num_groups is %lld, expected a divisor of the %lld channels", (long long)m->num_groups,
                      (long long)channels);
    m->scale = RN_PARAM(build, "scale", RN_INIT_ONES, channels);
    if (m->with_bias)
        m->bias = RN_PARAM(build, "bias", RN_INIT_ZEROS, channels);
}

static RnTensor *forward(const void *self, const RnCall *call) {
    const Norm *m = self;
    return rn_op_layer_norm(call->tape, call->x, m->scale, m->bias,
                            (RnLayerNorm){.groups = m->num_groups, .centred = m->centred, .eps = (float)m->eps});
}

const RnModuleType rn_module_layer_norm = {
    .help = "Brings each frame's channels to mean 0 and variance 1, and scales them.",
    .size = sizeof(Norm),
    .options = layer_options,
    .init = init,
    .forward = forward};
const RnModuleType rn_module_rms_norm = {
    .help = "Divides each frame's channels by their root mean square, and scales them.",
    .size = sizeof(Norm),
    .options = rms_options,
    .init = init,
    .forward = forward};
const RnModuleType rn_module_group_norm = {.help = "LayerNorm within each group of a frame's channels.",
                                           .size = sizeof(Norm),
                                           .options = group_options,
                                           .init = init,
                                           .forward = forward};
