#include "kernel/overlap.h"

enum { FEWEST_COLUMNS = 32 }; /* with fewer, the differences cost what is saved */

static int64_t rows_of_frame(const RnWindow *window) {
    return window->axis[1].out_size * window->axis[2].out_size;
}

static int64_t rows_of_sequence(const RnWindow *window, int64_t sequence) {
    return rn_layout_length(window->out, sequence) * rows_of_frame(window);
}

static int64_t pairs_among(int64_t rows, int64_t distance) {
    return rows / (2 * distance) * distance + RN_MIN(rows % (2 * distance), distance);
}

RnOverlap rn_overlap_of(const RnPackedProduct *call) {
    const RnMatrixForm *form = &call->weights->form;
    const RnWindowAxis *time = &call->window.axis[0];
    if (!call->window.in || call->weights->dtype != RN_F32 || form->columns < FEWEST_COLUMNS)
        return (RnOverlap){0};
    int64_t shift = (time->taps + 1) / 2;
    while (shift < time->taps && shift * time->dilation % time->stride != 0)
        shift++;
    const int64_t depth = rn_matrix_depth(form), tail_start = depth / time->taps * shift;
    RnOverlap overlap = {depth - tail_start, tail_start,
                         .distance = shift * time->dilation / time->stride * rows_of_frame(&call->window)};
    if (4 * overlap.head < depth || overlap.head % RN_PACKED_BLOCK || tail_start % RN_PACKED_BLOCK)
        return (RnOverlap){0};
    for (int64_t sequence = 0; sequence < call->window.out->count; sequence++)
        overlap.pairs += pairs_among(rows_of_sequence(&call->window, sequence), overlap.distance);
    return overlap;
}

void rn_overlap_list(const RnPackedProduct *call, const RnOverlap *overlap, int64_t skipped, int64_t count,
                     RnRowPair *pairs) {
    const int64_t distance = overlap->distance;
    for (int64_t sequence = 0, start = 0; count > 0; sequence++) {
        const int64_t rows = rows_of_sequence(&call->window, sequence), own = pairs_among(rows, distance);
        for (int64_t pair = skipped; pair < own && count > 0; pair++, count--) {
            const int64_t row = pair + pair / distance * distance;
            *pairs++ = (RnRowPair){start + row, row + distance < rows};
        }
        skipped = RN_MAX(skipped - own, 0);
        start += rows;
    }
}
