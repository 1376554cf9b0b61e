/* The LSTM. A layer takes one launch for each step, with the product and the gates in the same kernel and no wait on
 * the host. cuDNN's RNN calls do not fit, since they cannot start from the input's product.
 *
 * A block has a fragment of sequences by a fragment of units. Its warps split the product's depth, and read weights
 * and states straight from global memory, where both lie packed as operands: [fragment, depth, RN_FRAGMENT].
 * The forward kernel leaves the activated gates in `gates`, and c in `cells`. */
#include "kernel/carve.h"
#include "kernel/cuda/activation.cuh"
#include "kernel/cuda/fragment.cuh"
#include "kernel/sequence_math.h"

namespace {

enum { INPUT, FORGET, CELL, OUTPUT, GATES };
enum { THREADS = RN_FRAGMENT * RN_FRAGMENT, WARPS = THREADS / RN_WARP };

struct Gates {
    float at[GATES];

    __device__ void activate() {
#pragma unroll
        for (int g = 0; g < GATES; g++)
            at[g] = g == CELL ? tanhf(at[g]) : rn_sigmoid(at[g]);
    }

    __device__ float next_cell(float previous) const {
        return at[FORGET] * previous + at[INPUT] * at[CELL];
    }

    /* From activated gates to the gradients before their activations. Returns the previous cell's gradient. */
    __device__ float differentiate(float previous, float dh, float dc) {
        const float input = at[INPUT], forget = at[FORGET], cell = at[CELL], output = at[OUTPUT];
        const float squashed = tanhf(next_cell(previous));
        dc += dh * output * (1 - squashed * squashed);
        at[INPUT] = dc * cell * input * (1 - input);
        at[FORGET] = dc * previous * forget * (1 - forget);
        at[CELL] = dc * input * (1 - cell * cell);
        at[OUTPUT] = dh * squashed * output * (1 - output);
        return dc * forget;
    }
};

template <typename T> struct Layer : RnLstm {
    const int32_t *offsets;
    int64_t sequences;
    int64_t width; /* the units, in whole fragments */
    /* Forward: [gate, fragment of units, unit read, RN_FRAGMENT]. Backward: [fragment, gate, unit read, RN_FRAGMENT].
     */
    T *weights;
    T *states[2];  /* what a step hands to the next, h or the gates' gradients, by the parity of the step */
    float *dcells; /* [sequences, units] */
};

/* One unit of one sequence at one step. */
struct Place {
    int64_t sequence, unit, row = 0;
    int64_t before = -1; /* the row of the step before */
    bool is_active = false;

    /* The grid is [fragment of sequences, fragment of units]. */
    template <typename T> __device__ Place(const Layer<T> &a, int step) {
        const int64_t across = a.width / RN_FRAGMENT;
        sequence = blockIdx.x / across * RN_FRAGMENT + threadIdx.x / RN_FRAGMENT;
        unit = blockIdx.x % across * RN_FRAGMENT + threadIdx.x % RN_FRAGMENT;
        if (sequence >= a.sequences || unit >= a.units || step >= a.offsets[sequence + 1] - a.offsets[sequence])
            return;
        is_active = true;
        row = a.reverse ? a.offsets[sequence + 1] - 1 - step : a.offsets[sequence] + step;
        if (step > 0)
            before = row + (a.reverse ? 1 : -1);
    }

    __device__ float &gate(const RnLstm &a, int g) const {
        return a.gates[(row * GATES + g) * a.units + unit];
    }

    __device__ Gates gates(const RnLstm &a) const {
        return is_active ? Gates{{gate(a, 0), gate(a, 1), gate(a, 2), gate(a, 3)}} : Gates{};
    }

    __device__ float previous_cell(const RnLstm &a) const {
        return before < 0 ? 0 : a.cells[before * a.units + unit];
    }

    /* In a state of this depth. */
    __device__ int64_t state_index(int64_t depth, int64_t k) const {
        return (sequence / RN_FRAGMENT * depth + k) * RN_FRAGMENT + sequence % RN_FRAGMENT;
    }
};

struct alignas(32) Parts {
    float of_warp[WARPS][THREADS];

    /* This warp's is number `part` of `parts`. */
    template <typename T>
    __device__ void multiply(const T *state, const T *weights, int64_t depth, int part, int parts) {
        RnFragment<T> sums = {};
#pragma unroll 4
        for (int64_t k = part * RN_FRAGMENT; k < depth; k += parts * RN_FRAGMENT)
            sums.template add_product<RN_BY_COLUMN, RN_BY_ROW>(state + k * RN_FRAGMENT, RN_FRAGMENT,
                                                               weights + k * RN_FRAGMENT, RN_FRAGMENT);
        sums.store(of_warp[threadIdx.x / RN_WARP], RN_FRAGMENT);
        __syncthreads();
    }

    __device__ float sum(int first_warp, int warps) const {
        float total = 0;
        for (int warp = first_warp; warp < first_warp + warps; warp++)
            total += of_warp[warp][threadIdx.x];
        return total;
    }
};

/* In both steps, what the gates need from memory is asked for before the product. */
template <typename T> __global__ void __launch_bounds__(THREADS) forward_step(Layer<T> a, int step) {
    constexpr int WARPS_OF_GATE = WARPS / GATES;
    __shared__ Parts parts;
    const Place place(a, step);
    Gates gates = place.gates(a);
    const float previous = place.previous_cell(a);
    const int warp = threadIdx.x / RN_WARP;
    const int64_t first_column = warp / WARPS_OF_GATE * a.width + place.unit / RN_FRAGMENT * RN_FRAGMENT;
    parts.multiply((step % 2 ? a.states[1] : a.states[0]) + place.sequence / RN_FRAGMENT * RN_FRAGMENT * a.width,
                   a.weights + first_column * a.width, a.width, warp % WARPS_OF_GATE, WARPS_OF_GATE);
    if (!place.is_active)
        return;
#pragma unroll
    for (int g = 0; g < GATES; g++)
        gates.at[g] += parts.sum(g * WARPS_OF_GATE, WARPS_OF_GATE);
    gates.activate();
    const float cell = gates.next_cell(previous), h = gates.at[OUTPUT] * tanhf(cell);
#pragma unroll
    for (int g = 0; g < GATES; g++)
        place.gate(a, g) = gates.at[g];
    a.cells[place.row * a.units + place.unit] = cell;
    a.y[place.row * a.units + place.unit] = h;
    (step % 2 ? a.states[0] : a.states[1])[place.state_index(a.width, place.unit)] = T(h);
}

/* Also puts into the step's row of `cells`, which is no longer needed, the h that the step started from. */
template <typename T> __global__ void __launch_bounds__(THREADS) backward_step(Layer<T> a, int step) {
    __shared__ Parts parts;
    const Place place(a, step);
    Gates gates = place.gates(a);
    const int64_t depth = GATES * a.width, index = place.row * a.units + place.unit;
    const float previous = place.previous_cell(a), dy = place.is_active ? a.dy[index] : 0;
    const float previous_h = place.before < 0 ? 0 : a.y[place.before * a.units + place.unit];
    parts.multiply((step % 2 ? a.states[1] : a.states[0]) + place.sequence / RN_FRAGMENT * RN_FRAGMENT * depth,
                   a.weights + place.unit / RN_FRAGMENT * RN_FRAGMENT * depth, depth, threadIdx.x / RN_WARP, WARPS);
    if (!place.is_active)
        return;
    float &dc = a.dcells[place.sequence * a.units + place.unit];
    dc = gates.differentiate(previous, dy + parts.sum(0, WARPS), dc);
#pragma unroll
    for (int g = 0; g < GATES; g++) {
        place.gate(a, g) = gates.at[g];
        (step % 2 ? a.states[0] : a.states[1])[place.state_index(depth, g * a.width + place.unit)] = T(gates.at[g]);
    }
    a.cells[index] = previous_h;
}

template <typename T> struct PackWeights {
    Layer<T> a;
    bool backward;

    __device__ void operator()(int64_t index) const {
        const int64_t read = index / RN_FRAGMENT % a.width, panel = index / RN_FRAGMENT / a.width;
        const int64_t fragments = a.width / RN_FRAGMENT, gate = backward ? panel % GATES : panel / fragments;
        const int64_t unit = (backward ? panel / GATES : panel % fragments) * RN_FRAGMENT + index % RN_FRAGMENT;
        const int64_t row = gate * a.units + (backward ? read : unit), column = backward ? unit : read;
        a.weights[index] = T(unit < a.units && read < a.units ? a.recurrent[row * a.units + column] : 0.0f);
    }
};

/* The weights come last, and all before them must start as 0. */
template <typename T> size_t carve(Layer<T> *a, bool backward, void *workspace) {
    RnCarver carver = {static_cast<char *>(workspace), 0};
    const int64_t rows = rn_divide_up(a->sequences, RN_FRAGMENT) * RN_FRAGMENT;
    for (T *&state : a->states)
        state = static_cast<T *>(rn_carve(&carver, rows * a->width * (backward ? GATES : 1), sizeof(T)));
    a->dcells = rn_carve_floats(&carver, backward ? a->sequences * a->units : 0);
    a->weights = static_cast<T *>(rn_carve(&carver, GATES * a->width * a->width, sizeof(T)));
    return carver.used;
}

/* False if there was no memory. */
template <typename T> bool run_steps(RnDevice *device, const RnLstm *a, bool backward) {
    const int64_t fragments = rn_divide_up(a->units, RN_FRAGMENT), steps = a->layout->longest;
    Layer<T> layer = {*a, a->layout->device_offsets, a->layout->count, fragments * RN_FRAGMENT, nullptr, {}, nullptr};
    float *workspace =
        static_cast<float *>(rn_cuda_scratch(device, RN_SCRATCH_KERNEL, carve(&layer, backward, nullptr)));
    if (!workspace)
        return false;
    carve(&layer, backward, workspace);
    const RnFill zeros = {workspace, reinterpret_cast<float *>(layer.weights) - workspace, 0};
    rn_cuda_fill(device, &zeros);
    rn_for_each(device, GATES * layer.width * layer.width, PackWeights<T>{layer, backward});
    const int64_t blocks = rn_divide_up(layer.sequences, RN_FRAGMENT) * fragments;
    for (int turn = 0; turn < steps; turn++)
        rn_launch(device, backward ? backward_step<T> : forward_step<T>, blocks, THREADS, 0, layer,
                  (int)(backward ? steps - 1 - turn : turn));
    return true;
}

bool run_layer(RnDevice *device, const RnLstm *a, bool backward) {
    return (device->precision == RN_PRECISION_BFLOAT16 ? run_steps<__nv_bfloat16> : run_steps<float>)(device, a,
                                                                                                      backward);
}

struct Cell {
    RnLstmCell a;
    bool backward;

    __device__ int64_t gate_index(int64_t index, int g) const {
        return (index / a.units * GATES + a.place[g]) * a.units + index % a.units;
    }

    __device__ void operator()(int64_t index) const {
        const int64_t h = index + index / a.units * a.units, c = h + a.units;
        Gates gates;
#pragma unroll
        for (int g = 0; g < GATES; g++)
            gates.at[g] = a.gates[gate_index(index, g)] + (g == FORGET ? a.forget_bias : 0);
        gates.activate();
        if (!backward) {
            const float cell = gates.next_cell(a.previous[c]);
            a.state[h] = gates.at[OUTPUT] * tanhf(cell);
            a.state[c] = cell;
            return;
        }
        const float dprevious = gates.differentiate(a.previous[c], a.dstate[h], a.dstate[c]);
        if (a.dprevious.data) {
            rn_put(a.dprevious, h, 0);
            rn_put(a.dprevious, c, dprevious);
        }
#pragma unroll
        for (int g = 0; g < GATES; g++)
            if (a.dgates.data)
                rn_put(a.dgates, gate_index(index, g), gates.at[g]);
    }
};

} // namespace

void rn_cuda_lstm(RnDevice *device, const RnLstm *a) {
    run_layer(device, a, false);
}

void rn_cuda_lstm_backward(RnDevice *device, const RnLstm *a) {
    const RnMatmul product = rn_lstm_weight_gradient(a);
    if (run_layer(device, a, true) && a->drecurrent)
        rn_cuda_matmul(device, &product);
}

void rn_cuda_lstm_cell(RnDevice *device, const RnLstmCell *a) {
    rn_for_each(device, a->rows * a->units, Cell{*a, false});
}

void rn_cuda_lstm_cell_backward(RnDevice *device, const RnLstmCell *a) {
    rn_for_each(device, a->rows * a->units, Cell{*a, true});
}
