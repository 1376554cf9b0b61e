/* What the convolutions' files in simd/ share.
 *
 * A position is a row and a place along axes 1 and 2: what has one value for each channel. The patch of an output
 * position is the inputs that it reads, as [taps, channels of one group]. With a few patches at a time as the rows of
 * a matrix, all three kernels are matrix products. */
#pragma once

#include "kernel/cpu/depthwise.h"
#include "kernel/cpu/product.h"

typedef struct {
    const RnConv *call;
    RnWindowAxis axis[3]; /* if only one of axes 1 and 2 is used, it is the last here */
    int64_t in_places, out_places;
    int64_t ins, outs; /* channels of one group */
    int64_t taps;
    int64_t patch, patch_stride; /* floats; the stride is whole vectors */
} RnConvShape;

/* Of `count` output positions from `first` on. */
typedef struct {
    int64_t first, count, group;
    float *data; /* [count, patch_stride] */
} RnPatches;

/* From x, with zeros for padding and to the end of the last vector. Returns what the next patches will read. */
RnUpcoming RN_PER_ISA(gather_patches)(const RnConvShape *shape, RnPatches patches);
/* Tells where each patch is: in x, if it lies there in one piece, or else gathered. Nothing follows its last tap. */
void RN_PER_ISA(find_patches)(const RnConvShape *shape, RnPatches patches, const float **found);
/* Adds to those rows of dx that lie in the span. */
void RN_PER_ISA(scatter_patches)(const RnConvShape *shape, RnPatches patches, RnRange rows);

/* The only convolutions that take bfloat16, and only on a device with has_bfloat16. */
void RN_PER_ISA(depthwise)(RnDevice *device, const RnConvShape *shape);
void RN_PER_ISA(depthwise_backward_input)(RnDevice *device, const RnConvShape *shape);
void RN_PER_ISA(depthwise_backward_filter)(RnDevice *device, const RnConvShape *shape);

/* With few output channels, the gradients are cheaper as a convolution in the other direction. */
bool RN_PER_ISA(suits_mirror)(const RnConvShape *shape);
void RN_PER_ISA(mirror_backward_input)(RnDevice *device, const RnConvShape *shape);
void RN_PER_ISA(mirror_backward_filter)(RnDevice *device, const RnConvShape *shape);
/* So is the input's gradient where that convolution needs no patches. */
bool RN_PER_ISA(suits_mirrored_lines)(const RnConvShape *shape);
void RN_PER_ISA(mirrored_lines_backward_input)(RnDevice *device, const RnConvShape *shape);

static inline RnConvShape rn_conv_shape(const RnConv *call) {
    const RnWindowAxis *axis = call->window.axis;
    const bool swap = axis[2].in_size == 1 && axis[2].out_size == 1 && axis[2].taps == 1;
    RnConvShape shape = {
        .call = call,
        .axis = {axis[0], axis[swap ? 2 : 1], axis[swap ? 1 : 2]},
        .in_places = axis[1].in_size * axis[2].in_size,
        .out_places = axis[1].out_size * axis[2].out_size,
        .ins = call->in_channels / call->groups,
        .outs = call->out_channels / call->groups,
        .taps = axis[0].taps * axis[1].taps * axis[2].taps,
    };
    shape.patch = shape.taps * shape.ins;
    shape.patch_stride = rn_round_up(shape.patch, RN_LANES);
    if (shape.patch_stride % 256 == 0)
        shape.patch_stride += RN_LINE; /* or a column of patches would lie in few sets of the cache */
    return shape;
}

static inline bool rn_axis_is_unused(const RnWindowAxis *axis) {
    return axis->in_size == 1 && axis->out_size == 1 && axis->taps == 1 && axis->pad == 0;
}

static inline bool rn_conv_is_along_time(const RnConvShape *shape) {
    return rn_axis_is_unused(&shape->axis[1]) && rn_axis_is_unused(&shape->axis[2]);
}

/* The sequence that a row lies in. */
static inline int64_t rn_sequence_of_row(const RnLayout *layout, int64_t row) {
    int64_t low = 0, high = layout->count - 1;
    while (low < high) {
        const int64_t middle = (low + high) / 2;
        if (layout->offsets[middle + 1] <= row)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
