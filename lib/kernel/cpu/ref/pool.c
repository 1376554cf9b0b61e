/* References of pooling. */
#include "kernel/cpu/ref/common.h"

#include <math.h>

static int64_t count_taps(const RnWindow *window) {
    return window->axis[0].taps * window->axis[1].taps * window->axis[2].taps;
}

/* Where in x a tap of output element `at` lies, or -1 in the padding. */
static int64_t find_tap(const RnPool *a, int64_t sequence, int64_t at, int64_t tap) {
    const RnWindow *window = &a->window;
    int64_t found = at % a->channels, stride = a->channels;
    at /= a->channels;
    for (int i = 2; i >= 0; i--) {
        const RnWindowAxis *axis = &window->axis[i];
        const int64_t out = i ? at % axis->out_size : at - window->out->offsets[sequence];
        const int64_t in = out * axis->stride - axis->pad + tap % axis->taps * axis->dilation;
        if (in < 0 || in >= (i ? axis->in_size : rn_layout_length(window->in, sequence)))
            return -1;
        found += stride * (i ? in : in + window->in->offsets[sequence]);
        stride *= i ? axis->in_size : 1;
        at /= i ? axis->out_size : 1;
        tap /= axis->taps;
    }
    return found;
}

static void pool_element(const RnPool *a, int64_t sequence, int64_t at, bool backward) {
    const int64_t taps = count_taps(&a->window);
    int64_t inside = 0, largest = -1;
    double sum = 0;
    for (int64_t tap = 0; tap < taps; tap++) {
        const int64_t i = find_tap(a, sequence, at, tap);
        if (i < 0)
            continue;
        inside++;
        if (a->average && !backward)
            sum += a->x[i];
        if (!a->average && (largest < 0 || a->x[i] > a->x[largest] || isnan(a->x[i])))
            largest = i;
    }
    const double divisor = (double)(a->count_padding ? taps : inside);
    if (!backward)
        a->y[at] = inside == 0 ? 0 : a->average ? (float)(sum / divisor) : a->x[largest];
    for (int64_t tap = 0; backward && tap < taps; tap++) {
        const int64_t i = find_tap(a, sequence, at, tap);
        if (i >= 0 && (a->average || i == largest))
            a->dx.data[i] += a->average ? (float)(a->dy[at] / divisor) : a->dy[at];
    }
}

static void pool(const RnPool *a, bool backward) {
    const RnLayout *out = a->window.out;
    const int64_t width = a->window.axis[1].out_size * a->window.axis[2].out_size * a->channels;
    for (int64_t s = 0; s < out->count; s++)
        for (int64_t at = out->offsets[s] * width; at < out->offsets[s + 1] * width; at++)
            pool_element(a, s, at, backward);
}

void rn_ref_pool(RnDevice *device, const RnPool *a) {
    (void)device;
    pool(a, false);
}

void rn_ref_pool_backward(RnDevice *device, const RnPool *a) {
    const int64_t width = a->window.axis[1].in_size * a->window.axis[2].in_size * a->channels;
    if (!a->dx.data)
        return;
    if (!a->dx.add)
        rn_ref_fill(device, &(RnFill){a->dx.data, a->window.in->rows * width, 0});
    pool(a, true);
}
