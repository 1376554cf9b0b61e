/* Log-mel features, with the Fourier transform as it is defined. */
#include "kernel/cpu/ref.h"
#include "kernel/sequence_math.h"

#include <math.h>

/* `circle` holds the cosine and sine of each multiple of 2 pi / fft_length. */
static double power_at(const RnLogMel *a, const float *x, int64_t count, const double *circle, int64_t bin) {
    double real = 0, imaginary = 0;
    for (int64_t n = 0; n < count; n++) {
        const double sample = (double)x[n] * a->window[n];
        const double *turn = circle + 2 * (bin * n % a->fft_length);
        real += sample * turn[0];
        imaginary += sample * turn[1];
    }
    return real * real + imaginary * imaginary;
}

void rn_ref_log_mel(RnDevice *device, const RnLogMel *a) {
    const int64_t bins = a->fft_length / 2 + 1;
    double *power = rn_device_workspace(device, (bins + 2 * a->fft_length) * sizeof(double));
    if (!power)
        return;
    double *circle = power + bins;
    for (int64_t n = 0; n < a->fft_length; n++) {
        circle[2 * n] = cos(2 * M_PI * n / a->fft_length);
        circle[2 * n + 1] = sin(2 * M_PI * n / a->fft_length);
    }
    for (int64_t s = 0; s < a->frames->count; s++)
        for (int64_t t = 0; t < rn_layout_length(a->frames, s); t++) {
            const int64_t count = rn_log_mel_samples(a, rn_layout_length(a->samples, s), t);
            const float *x = a->x + a->samples->offsets[s] + t * a->step;
            for (int64_t bin = 0; bin < bins; bin++)
                power[bin] = power_at(a, x, count, circle, bin);
            for (int64_t m = 0; m < a->mels; m++) {
                double sum = 0;
                for (int64_t bin = 0; bin < bins; bin++)
                    sum += power[bin] * a->filters[m * bins + bin];
                a->y[(a->frames->offsets[s] + t) * a->mels + m] = a->scale * log(sum < a->floor ? a->floor : sum);
            }
        }
}
