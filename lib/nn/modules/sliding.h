/* What convolutions and pooling share: a window that slides over time and up to two static axes. */
#pragma once

#include "nn/module.h"

typedef struct {
    RnInts size, strides, dilation_rate;
    const RnValue *padding;

    int dims;
    int64_t channels;
    bool same;
    RnWindowAxis axis[3];
} RnSliding;

enum { RN_MAX_WINDOW = 1 << 20 };

/* Reads the options for as many axes as the digit in the class name says. Sets all but the axes' out_size. */
void rn_sliding_read(RnSliding *sliding, RnBuild *build, const char *size_option, bool strides_follow_size);
/* An option's value for one axis: a single one stands for all. */
int64_t rn_sliding_option(const RnSliding *sliding, RnBuild *build, const char *name, RnInts values, int axis,
                          int64_t fallback);
/* Sets the sizes and the output's shape, for a window that leads from the input to the output. */
void rn_sliding_shape(RnSliding *sliding, RnBuild *build, int64_t out_channels);
RnWindow rn_sliding_window(const RnSliding *sliding, RnTape *tape, const RnLayout *in);
