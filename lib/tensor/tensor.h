/* Tensors on a device. Only kernels touch their memory. */
#pragma once

#include "tensor/array.h"
#include "tensor/layout.h"

typedef struct RnDevice RnDevice;
typedef struct RnPackedWeights RnPackedWeights; /* kernel/packed.h */
typedef struct RnDigest RnDigest;               /* likewise */

enum { RN_MAX_STATIC_AXES = 4 };

/* The axes of one row, channels last. A label has none. */
typedef struct {
    int ndim;
    int64_t size[RN_MAX_STATIC_AXES];
} RnAxes;

typedef struct {
    RnDtype dtype; /* RN_F32, RN_I32 for labels, or within a training pass RN_BF16: see autograd/ops.h */
    RnDevice *device;
    const RnLayout *layout; /* NULL if the rows are not those of a batch, as in a parameter */
    int64_t rows;
    RnAxes axes;
    void *data;                    /* [rows, axes...], dense */
    const int32_t *host_labels;    /* of labels that came from the host: a copy there */
    const RnPackedWeights *packed; /* of a parameter that is kept in that form alone: it has no data then */
    const RnDigest *digests;       /* of logits on a CPU, optional: what their product has noted of them */
    bool stays_plain;              /* of a parameter: in float32 it is never packed, since a kernel reads its data */
    const void *rounded;           /* of a parameter, optional: its copy in bfloat16 */
    int64_t padding;               /* of wide bfloat16 on a GPU: so many unused elements follow each run of channels */

    /* The tape's business. */
    bool needs_gradient, is_parameter;
    bool is_spare;   /* no op has read it and its maker will not again, so one reader may overwrite it */
    float *gradient; /* this and the slope have the dtype and the padding of the data */
    float *slope;    /* of a fused activation, until a reader's gradient has been multiplied by it */
    int pending_uses;
} RnTensor;

static inline int64_t rn_axes_count(const RnAxes *axes) {
    int64_t count = 1;
    for (int i = 0; i < axes->ndim; i++)
        count *= axes->size[i];
    return count;
}

static inline int64_t rn_axes_channels(const RnAxes *axes) {
    return axes->ndim ? axes->size[axes->ndim - 1] : 1;
}

static inline RnAxes rn_axes_with_channels(RnAxes axes, int64_t channels) {
    axes.ndim = RN_MAX(axes.ndim, 1);
    axes.size[axes.ndim - 1] = channels;
    return axes;
}

static inline RnAxes rn_axes_inserted(RnAxes axes, int axis, int64_t size) {
    for (int i = axes.ndim++; i > axis; i--)
        axes.size[i] = axes.size[i - 1];
    axes.size[axis] = size;
    return axes;
}

static inline RnAxes rn_axes_without(RnAxes axes, int axis) {
    for (axes.ndim--; axis < axes.ndim; axis++)
        axes.size[axis] = axes.size[axis + 1];
    return axes;
}

static inline int64_t rn_tensor_width(const RnTensor *tensor) {
    return rn_axes_count(&tensor->axes);
}

static inline int64_t rn_tensor_count(const RnTensor *tensor) {
    return tensor->rows * rn_tensor_width(tensor);
}

static inline int64_t rn_tensor_channels(const RnTensor *tensor) {
    return rn_axes_channels(&tensor->axes);
}
