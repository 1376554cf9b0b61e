/* The inputs of a convolution with packed weights. */
#include "kernel/packed.h"

#include "kernel/segments.h"

#include <string.h>

/* Where the window of an output position lies. */
typedef struct {
    const float *sequence;
    int64_t start[3], size[3];
} Place;

static int64_t in_channels(const RnPackedProduct *call) {
    return call->weights->form.groups * call->weights->form.channels;
}

static Place place_of(const RnPackedProduct *call, int64_t position) {
    const RnWindow *window = &call->window;
    const RnWindowAxis *axis = window->axis;
    const int64_t line = position / axis[2].out_size, row = line / axis[1].out_size;
    const int64_t sequence = rn_sequence_of_row(window->out->offsets, window->out->count, row);
    const int64_t at[3] = {row - window->out->offsets[sequence], line % axis[1].out_size, position % axis[2].out_size};
    Place place = {call->x + window->in->offsets[sequence] * axis[1].in_size * axis[2].in_size * in_channels(call),
                   .size = {rn_layout_length(window->in, sequence), axis[1].in_size, axis[2].in_size}};
    for (int i = 0; i < 3; i++)
        place.start[i] = at[i] * axis[i].stride - axis[i].pad;
    return place;
}

/* NULL in the padding. */
static const float *input_at(const RnPackedProduct *call, const Place *place, const int64_t tap[3]) {
    int64_t position = 0;
    for (int i = 0; i < 3; i++) {
        const int64_t at = place->start[i] + tap[i] * call->window.axis[i].dilation;
        if (at < 0 || at >= place->size[i])
            return NULL;
        position = position * place->size[i] + at;
    }
    return place->sequence + position * in_channels(call);
}

void rn_packed_copy_window(const RnPackedProduct *call, int64_t row, int64_t group, float *to) {
    const RnWindowAxis *axis = call->window.axis;
    const Place place = place_of(call, row);
    const int64_t channels = call->weights->form.channels;
    int64_t tap[3];
    for (tap[0] = 0; tap[0] < axis[0].taps; tap[0]++) {
        for (tap[1] = 0; tap[1] < axis[1].taps; tap[1]++) {
            for (tap[2] = 0; tap[2] < axis[2].taps; tap[2]++, to += channels) {
                const float *from = input_at(call, &place, tap);
                if (from)
                    memcpy(to, from + group * channels, (size_t)channels * sizeof *to);
                else
                    memset(to, 0, (size_t)channels * sizeof *to);
            }
        }
    }
}

static const float *find_window(const RnPackedProduct *call, int64_t row) {
    const RnMatrixForm *form = &call->weights->form;
    if (!call->window.in)
        return call->x + row * form->channels;
    if (form->groups > 1)
        return NULL;
    const RnWindowAxis *axis = call->window.axis;
    const Place place = place_of(call, row);
    const float *first = input_at(call, &place, (int64_t[3]){0});
    const float *last = input_at(call, &place, (int64_t[]){axis[0].taps - 1, axis[1].taps - 1, axis[2].taps - 1});
    /* Taps lie in rising order, so there is no gap between any two if there is no room for one. */
    return first && last && last - first == (form->taps - 1) * form->channels ? first : NULL;
}

const float *rn_packed_inputs(const RnPackedProduct *call, int64_t row, int64_t group, float *room) {
    const float *found = find_window(call, row);
    if (!found)
        rn_packed_copy_window(call, row, group, room);
    return found ? found : room;
}
