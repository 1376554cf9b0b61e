#include "nn/modules/glue.h"

#include <math.h>

bool rn_build_expect_sources(RnBuild *build, size_t count) {
    if (build->module->sources.count != count)
        rn_build_fail(build, "from names %zu sources, expected %zu", build->module->sources.count, count);
    return !rn_build_failed(build);
}

bool rn_build_expect_floats(RnBuild *build) {
    const RnModules *sources = &build->module->sources;
    for (size_t i = 0; i < sources->count; i++)
        if (sources->items[i]->shape.sparse)
            rn_build_fail(build, "%s is labels, expected floats; put an Embedding in between", sources->items[i]->path);
    return !rn_build_failed(build);
}

RnShape rn_build_broadcast_sources(RnBuild *build) {
    const RnModules *sources = &build->module->sources;
    RnShape shape = rn_shape_union(sources->items, sources->count);
    for (size_t i = 1; i < sources->count; i++) {
        const RnModule *next = sources->items[i];
        const RnShape so_far = shape;
        if (!rn_axes_broadcast(&so_far.axes, &next->shape.axes, &shape.axes))
            rn_build_fail(build, "%s is %s, which does not fit %s", next->path, rn_shape_describe(&next->shape).text,
                          rn_shape_describe(&so_far).text);
    }
    shape.sampling_rate = 0;
    return shape;
}

RnTensor **rn_call_aligned_sources(const RnCall *call) {
    const RnModules *sources = &call->module->sources;
    RnTensor **aligned = rn_arena_copy(&call->tape->arena, call->sources, sources->count * sizeof *aligned);
    rn_align(call->tape, sources->items, aligned, sources->count);
    return aligned;
}

RnAxisList rn_build_axes(RnBuild *build, const RnValue *option, const char *fallback) {
    RnAxisList list = {0};
    const bool is_list = rn_value_is(option, RN_VALUE_LIST) && option->count > 0;
    for (size_t i = 0; i < (is_list ? option->count : 1); i++) {
        const int axis = rn_build_axis(build, is_list ? option->items[i] : option, build->in, fallback);
        for (int j = 0; j < list.count; j++)
            if (list.at[j] == axis)
                rn_build_fail(build, "%s names an axis twice", rn_value_brief(option).text);
        if (rn_build_failed(build))
            return (RnAxisList){0};
        list.at[list.count++] = axis;
    }
    return list;
}

void rn_build_drop_time(RnBuild *build) {
    rn_build_new_time(build, 0);
    build->out->frames = false;
}

void rn_build_insert_axis(RnBuild *build, int axis, int64_t size) {
    if (build->out->axes.ndim + build->out->sparse >= RN_MAX_STATIC_AXES)
        rn_build_fail(build, "its output would have more than %d static axes", RN_MAX_STATIC_AXES - build->out->sparse);
    else
        build->out->axes = rn_axes_inserted(build->out->axes, axis, size);
}

void rn_build_check_filler(RnBuild *build, const char *option, double value) {
    const double largest_exact_float = 1 << 24;
    if (!build->in->sparse)
        return;
    if (value < 0 || value > largest_exact_float || value != floor(value))
        rn_build_fail(build, "%s is %g, expected a label", option, value);
    else if (build->out->classes)
        build->out->classes = RN_MAX(build->out->classes, (int64_t)value + 1);
}
