/* Packed sequences: a batch is its sequences end to end, and a layout says where each starts. */
#pragma once

#include "base/error.h"

/* Layouts form a tree. The root has one row for each sequence of the batch. A child has a run of rows for each row
 * of its parent: frames or labels below the root, and the frames of a lattice below its labels. */
typedef struct RnLayout RnLayout;
struct RnLayout {
    int64_t count; /* runs, which kernels call sequences; any may be empty */
    int64_t rows, longest;
    const int32_t *offsets;        /* [count + 1], on the host */
    const int32_t *device_offsets; /* the same on the device */
    const RnLayout *parent;        /* NULL for the root; else parent->rows == count */
};

static inline int32_t rn_layout_length(const RnLayout *layout, int64_t sequence) {
    return layout->offsets[sequence + 1] - layout->offsets[sequence];
}
