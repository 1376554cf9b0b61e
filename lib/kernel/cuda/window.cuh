/* Sliding windows over packed sequences, as tables. A position is a vector of channels, counted through all rows. With
 * the taps of each position listed once, kernels need no arithmetic of axes, padding or sequences. */
#pragma once

#include "kernel/cuda/launch.cuh"

/* Of the positions from `first` on. */
struct RnTaps {
    int64_t first, positions, taps;
    const int32_t *table; /* [positions, taps]: the position on the other side, or -1 */
    float *spare;         /* scratch memory of the caller's own for each position */
};

enum RnDirection {
    RN_OUTPUTS_READ, /* for each output, the input that each tap reads */
    RN_INPUTS_FEED   /* for each input, the output that reads it through each tap */
};

int64_t rn_window_taps(const RnWindow &window);
int64_t rn_window_positions(const RnWindow &window, RnDirection direction);

/* Goes through all positions in chunks of bounded size:
 *
 *     RnTapWalk walk(device, window, direction, spare floats for each position, fixed floats);
 *     while (walk.next()) { ... walk.chunk ... } */
struct RnTapWalk {
    RnDevice *device;
    const RnWindow &window;
    RnDirection direction;
    int64_t most_positions;
    float *fixed; /* scratch memory that lasts for the whole walk; NULL after a failure */
    RnTaps chunk;

    RnTapWalk(RnDevice *device, const RnWindow &window, RnDirection direction, int64_t spare_floats,
              int64_t fixed_floats);
    bool next();
    /* Starts again in the other direction. `fixed` keeps its contents. */
    void turn();
};
