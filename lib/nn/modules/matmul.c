/* Each side is seen as [shared axes, its own axes, the reduced axis], and the result is [shared, first's, second's]. */
#include "nn/modules/glue.h"

#include <string.h>

typedef struct {
    int axis; /* the reduced one */
    int64_t own, reduced;
} Side;

typedef struct {
    const RnValue *reduce, *reduce_second;
    int64_t shared_axes;
    Side sides[2];
    int64_t shared;
    bool over_time;
} Matmul;

static const RnOptionSpec options[] = {
    RN_OPT_VALUE(Matmul, reduce, .fallback = "'feature'",
                 .help = RN_AXIS_HELP "; a source may lack time, or have the size 1 there"),
    RN_OPT_VALUE(Matmul, reduce_second, .help = "the second source's static axis, if it is another"),
    RN_OPT_INT(Matmul, shared_axes, .fallback = "0", RN_RANGE(0, RN_MAX_STATIC_AXES),
               .help = "how many leading static axes, such as heads, go together rather than each with each"),
    {0},
};

static void fail_to_fit(RnBuild *build) {
    RnModule *const *sources = build->module->sources.items;
    rn_build_fail(build, "cannot multiply %s, which is %s, with %s, which is %s", sources[0]->path,
                  rn_shape_describe(&sources[0]->shape).text, sources[1]->path,
                  rn_shape_describe(&sources[1]->shape).text);
}

/* Appends the side's own axes to the output. */
static void add_side(Matmul *matmul, RnBuild *build, int index) {
    Side *side = &matmul->sides[index];
    const RnShape *shape = &build->module->sources.items[index]->shape;
    RnAxes axes = shape->axes;
    side->reduced = side->own = 1;
    if (!matmul->over_time) {
        side->axis = rn_build_axis(build, index && matmul->reduce_second ? matmul->reduce_second : matmul->reduce,
                                   shape, "feature");
        if (side->axis < matmul->shared_axes) {
            rn_build_fail(build, "the reduced axis is time or shared, expected a static one behind the shared ones");
            return;
        }
        side->reduced = axes.size[side->axis];
        axes = rn_axes_without(axes, side->axis);
    }
    if (axes.ndim < matmul->shared_axes ||
        memcmp(axes.size, build->in->axes.size, (size_t)matmul->shared_axes * sizeof *axes.size) != 0)
        fail_to_fit(build);
    for (int64_t i = matmul->shared_axes; i < axes.ndim; i++)
        side->own *= axes.size[i];
    for (int64_t i = matmul->shared_axes; i < axes.ndim && side->own > 1; i++)
        rn_build_insert_axis(build, build->out->axes.ndim, axes.size[i]);
}

static void init(void *self, RnBuild *build) {
    Matmul *matmul = self;
    if (!rn_build_expect_sources(build, 2) || !rn_build_expect_floats(build))
        return;
    RnShape *both = RN_ARENA_NEW(build->arena, RnShape), *out = build->out;
    *out = *both = rn_shape_union(build->module->sources.items, 2);
    build->in = both;
    matmul->over_time = rn_build_axis(build, matmul->reduce, both, "feature") == RN_AXIS_TIME;
    if (matmul->over_time && matmul->reduce_second)
        rn_build_fail(build, "reduce is time, so reduce_second has no place");
    if (matmul->over_time)
        rn_build_drop_time(build);
    out->axes.ndim = (int)RN_MIN(matmul->shared_axes, out->axes.ndim);
    matmul->shared = rn_axes_count(&out->axes);
    add_side(matmul, build, 0);
    add_side(matmul, build, 1);
    out->axes = rn_axes_with_channels(out->axes, rn_axes_channels(&out->axes));
    const Side *a = &matmul->sides[0], *b = &matmul->sides[1];
    if (a->reduced != b->reduced && a->reduced != 1 && b->reduced != 1)
        fail_to_fit(build);
    if ((double)matmul->shared * (double)a->own * (double)b->own * (double)RN_MAX(a->reduced, b->reduced) > RN_MAX_DIM)
        rn_build_fail(build, "a row would take more than %d products", RN_MAX_DIM);
}

static bool is_plain(const RnTensor *x) {
    return x->layout->parent && !rn_layout_is_lattice(x->layout);
}

/* Attention's two products, with no lattice of channels in between. NULL if it is neither. */
static RnTensor *attention_product(const Matmul *matmul, const RnCall *call, int frames_side) {
    RnModule *const *modules = call->module->sources.items;
    RnTensor *frames = call->sources[frames_side], *other = call->sources[!frames_side];
    if (!is_plain(frames) || modules[frames_side]->shape.labels || !modules[!frames_side]->shape.labels)
        return NULL;
    if (matmul->over_time)
        return rn_layout_is_lattice(other->layout) && rn_tensor_width(other) == 1 ? rn_op_mix(call->tape, other, frames)
                                                                                  : NULL;
    const bool fits = is_plain(other) && rn_tensor_width(frames) == matmul->sides[!frames_side].reduced &&
                      rn_tensor_width(other) == matmul->sides[frames_side].reduced;
    return fits ? rn_op_scores(call->tape, other, frames) : NULL;
}

static RnTensor *general_product(const Matmul *matmul, const RnCall *call) {
    RnTape *tape = call->tape;
    RnTensor **factors = rn_call_aligned_sources(call);
    for (int i = 0; i < 2; i++) {
        const Side *side = &matmul->sides[i];
        RnTensor *x = factors[i];
        if (!matmul->over_time)
            x = rn_op_move_axis(tape, x, side->axis, x->axes.ndim - 1);
        factors[i] =
            rn_op_reshape(tape, x, (RnAxes){4, {matmul->shared, i ? 1 : side->own, i ? side->own : 1, side->reduced}});
    }
    RnTensor *products = rn_op_binary(tape, RN_MULTIPLY, factors[0], factors[1]);
    return rn_tape_failed(tape) ? products
                                : rn_op_reduce(tape, RN_REDUCE_SUM, products, matmul->over_time ? RN_AXIS_TIME : 3);
}

static RnTensor *forward(const void *self, const RnCall *call) {
    RnTensor *y = attention_product(self, call, 0);
    y = y ? y : attention_product(self, call, 1);
    return rn_op_reshape(call->tape, y ? y : general_product(self, call), call->module->shape.axes);
}

const RnModuleType rn_module_matmul = {
    .help = "the product of two sources, summed over an axis; of the other static axes, the first one's come first",
    .size = sizeof(Matmul),
    .options = options,
    .init = init,
    .forward = forward,
    .separate_sources = true};
