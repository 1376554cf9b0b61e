/* Log-mel features. A block takes one frame at a time, in shared memory unless its transform is too long for that. */
#include "kernel/cuda/launch.cuh"
#include "kernel/segments.h"
#include "kernel/sequence_math.h"

namespace {

enum { THREADS = 128, MOST_SHARED_BYTES = 48 << 10, MOST_BLOCKS = 2048, MOST_BLOCKS_IN_WORKSPACE = 256 };

struct alignas(8) Complex {
    float real, imaginary;
};

struct Call : RnLogMel {
    const int32_t *sample_offsets, *frame_offsets;
    int64_t sequences, rows;
    int bits;           /* of the transform's length if that is a power of two, else 0 */
    Complex *workspace; /* NULL: shared memory */
};

/* A block's memory: the turns exp(-2 pi i n / length), the frame, and the power spectrum. */
RN_ANY_DEVICE int64_t scratch_count(int64_t length) {
    return 2 * length + length / 4 + 1;
}

__device__ void load_frame(const Call &a, int64_t row, Complex *z) {
    const int64_t sequence = rn_sequence_of_row(a.frame_offsets, a.sequences, row),
                  frame = row - a.frame_offsets[sequence];
    const int64_t first = a.sample_offsets[sequence];
    const int64_t samples = rn_log_mel_samples(&a, a.sample_offsets[sequence + 1] - first, frame);
    for (int n = threadIdx.x; n < a.fft_length; n += THREADS)
        z[n] = {n < samples ? a.x[first + frame * a.step + n] * a.window[n] : 0, 0};
    __syncthreads();
}

__device__ float squared_norm(Complex z) {
    return z.real * z.real + z.imaginary * z.imaginary;
}

/* In place, by decimation in frequency, so bin k ends at the index with k's bits reversed. */
__device__ void fast_power(const Call &a, const Complex *turns, Complex *z, float *power) {
    const int pairs = a.fft_length / 2;
    for (int half = pairs, stride = 1; half > 0; half /= 2, stride *= 2) {
        for (int pair = threadIdx.x; pair < pairs; pair += THREADS) {
            const int k = pair & (half - 1), low = 2 * pair - k;
            const Complex x = z[low], y = z[low + half], turn = turns[k * stride];
            const float real = x.real - y.real, imaginary = x.imaginary - y.imaginary;
            z[low] = {x.real + y.real, x.imaginary + y.imaginary};
            z[low + half] = {real * turn.real - imaginary * turn.imaginary,
                             real * turn.imaginary + imaginary * turn.real};
        }
        __syncthreads();
    }
    for (int k = threadIdx.x; k <= pairs; k += THREADS)
        power[k] = squared_norm(z[__brev(k) >> (32 - a.bits)]);
}

__device__ void direct_power(const Call &a, const Complex *turns, const Complex *z, float *power) {
    const int length = a.fft_length;
    for (int k = threadIdx.x; k <= length / 2; k += THREADS) {
        Complex sum = {0, 0};
        for (int n = 0, angle = 0; n < length && n < a.window_length; n++) {
            sum = {sum.real + z[n].real * turns[angle].real, sum.imaginary + z[n].real * turns[angle].imaginary};
            angle += angle + k < length ? k : k - length;
        }
        power[k] = squared_norm(sum);
    }
}

__device__ void apply_filters(const Call &a, const float *power, int64_t row) {
    for (int64_t mel = threadIdx.x; mel < a.mels; mel += THREADS) {
        float sum = 0;
        for (int bin = a.filter_bins[2 * mel]; bin < a.filter_bins[2 * mel + 1]; bin++)
            sum += a.filters[mel * (a.fft_length / 2 + 1) + bin] * power[bin];
        a.y[row * a.mels + mel] = a.scale * logf(sum < a.floor ? a.floor : sum);
    }
}

__global__ void compute_frames(Call a) {
    Complex *turns = a.workspace ? a.workspace + blockIdx.x * scratch_count(a.fft_length)
                                 : static_cast<Complex *>(rn_dynamic_shared());
    Complex *z = turns + a.fft_length;
    float *power = reinterpret_cast<float *>(z + a.fft_length);
    for (int n = threadIdx.x; n < a.fft_length; n += THREADS)
        sincospif(-2.0f * n / a.fft_length, &turns[n].imaginary, &turns[n].real);
    for (int64_t row = blockIdx.x; row < a.rows; row += gridDim.x) {
        load_frame(a, row, z);
        if (a.bits)
            fast_power(a, turns, z, power);
        else
            direct_power(a, turns, z, power);
        __syncthreads();
        apply_filters(a, power, row);
    }
}

} // namespace

void rn_cuda_log_mel(RnDevice *device, const RnLogMel *a) {
    const int bits = a->fft_length & (a->fft_length - 1) ? 0 : __builtin_ctzll(a->fft_length);
    Call call = {*a,     a->samples->device_offsets, a->frames->device_offsets, a->frames->count, a->frames->rows, bits,
                 nullptr};
    const size_t bytes = scratch_count(a->fft_length) * sizeof(Complex);
    const bool fits = bytes <= MOST_SHARED_BYTES;
    const int64_t blocks = RN_MIN(call.rows, (int64_t)(fits ? MOST_BLOCKS : MOST_BLOCKS_IN_WORKSPACE));
    if (!fits)
        call.workspace = static_cast<Complex *>(rn_cuda_scratch(device, RN_SCRATCH_KERNEL, blocks * bytes));
    if (fits || call.workspace)
        rn_launch(device, compute_frames, blocks, THREADS, fits ? bytes : 0, call);
}
