/* Which convolutions go to simd/conv_depthwise.c, whose vectors run across the groups. */
#pragma once

#include "kernel/cpu/parallel.h"

enum {
    RN_DEPTHWISE_FRAMES = 64, /* at a time */
    RN_DEPTHWISE_SUMS = 8,    /* at a time */
    RN_LONGEST_COLUMN = 640,  /* vectors */
};

static inline bool rn_is_depthwise(const RnConv *call) {
    const RnWindowAxis *time = &call->window.axis[0];
    const int64_t column =
        RN_DEPTHWISE_FRAMES * time->stride + rn_round_up(time->taps, RN_DEPTHWISE_SUMS) * time->dilation;
    const bool has_single_channels = call->in_channels == call->groups && call->out_channels == call->groups;
    return has_single_channels && call->groups > 1 && column <= RN_LONGEST_COLUMN;
}
