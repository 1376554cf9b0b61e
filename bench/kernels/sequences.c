#include <stdio.h>

#include "bench.h"

enum { MOST_SEQUENCES = 64 };

/* Lengths fall evenly from `longest` to two thirds of it, as in a batch of sorted sequences. */
static RnLayout falling_layout(int32_t *offsets, int32_t count, int32_t longest) {
    offsets[0] = 0;
    for (int32_t i = 0; i < count; i++)
        offsets[i + 1] = offsets[i] + longest - longest * i / (3 * count);
    return (RnLayout){count, offsets[count], longest, offsets, offsets, NULL};
}

static void run_lstm(Bench *bench, RnDevice *device, const void *shape) {
    RnLstm a = *(const RnLstm *)shape;
    const int64_t outputs = a.layout->rows * a.units;
    a.recurrent = bench_operand(bench, 4 * a.units * a.units);
    a.gates = bench_operand(bench, 4 * outputs);
    a.cells = bench_operand(bench, outputs);
    a.y = bench_operand(bench, outputs);
    a.dy = bench_operand(bench, outputs);
    (a.reverse ? device->kernels.lstm_backward : device->kernels.lstm)(device, &a);
}

/* Without the weights' gradient, which is a plain product. */
static void measure_lstm(Bench *bench, int32_t count, int32_t longest, int64_t units) {
    int32_t offsets[MOST_SEQUENCES + 1];
    const RnLayout layout = falling_layout(offsets, count, longest);
    for (int backward = 0; backward < 2; backward++) {
        char name[64];
        snprintf(name, sizeof name, "LSTM %ld, %d sequences: %s", (long)units, count, backward ? "dgates" : "y");
        const RnLstm shape = {&layout, units, .reverse = backward};
        bench_row(bench, name, 8.0 * (double)(layout.rows * units * units), 1, run_lstm, &shape);
    }
}

typedef struct {
    RnAttention attention;
    bool relative, backward;
} Attention;

static void run_attention(Bench *bench, RnDevice *device, const void *shape) {
    const Attention *s = shape;
    RnAttention a = s->attention;
    const int64_t width = a.heads * a.key_dim, size = a.keys->rows * width, distances = 2 * a.keys->longest - 1;
    float *inputs = bench_operand(bench, 3 * size), *gradients = bench_operand(bench, 3 * size);
    RnHeads *const parts[] = {&a.q, &a.k, &a.v};
    RnTarget *const dparts[] = {&a.dq, &a.dk, &a.dv};
    for (int i = 0; i < 3; i++) {
        *parts[i] = (RnHeads){inputs + i * a.key_dim, 3 * width, 3 * a.key_dim};
        *dparts[i] = (RnTarget){gradients + i * a.key_dim, false};
    }
    if (s->relative) {
        const RnHeads table = {bench_operand(bench, distances * width), width, a.key_dim};
        a.relative = (RnRelative){table, distances, distances / 2, inputs, inputs};
        a.dtable = bench_operand(bench, distances * width);
    }
    a.y = bench_operand(bench, size);
    a.dy = bench_operand(bench, size);
    a.log_sums = bench_operand(bench, a.keys->rows * a.heads);
    (s->backward ? device->kernels.attention_backward : device->kernels.attention)(device, &a);
}

static void measure_attention(Bench *bench, int32_t count, int32_t longest, bool causal, bool relative) {
    enum { HEADS = 4, DIM = 64 };
    int32_t offsets[MOST_SEQUENCES + 1];
    const RnLayout layout = falling_layout(offsets, count, longest);
    Attention s = {{&layout, &layout, HEADS, DIM, DIM, 0.125f, causal, .dropout = {1u << 29, 8.0f / 7, 1, false}},
                   .relative = relative};
    double flops = 0;
    for (int32_t i = 0; i < count; i++)
        flops += (double)(rn_layout_length(&layout, i) * rn_layout_length(&layout, i)) * HEADS * DIM;
    flops *= (relative ? 3 : 2) * (causal ? 1 : 2);
    for (int backward = 0; backward < 2; backward++) {
        char name[64];
        snprintf(name, sizeof name, "attention %d%s%s: %s", longest, causal ? ", causal" : "",
                 relative ? ", relative" : "", backward ? "dx" : "y");
        s.backward = backward;
        bench_row(bench, name, (1 + backward) * flops, 1, run_attention, &s);
    }
}

void bench_sequences(Bench *bench) {
    static const int32_t counts[] = {4, 8, 11, 20};
    for (size_t i = 0; i < RN_COUNT(counts); i++)
        measure_lstm(bench, counts[i], 150, 256);
    measure_lstm(bench, 16, 50, 512);
    measure_attention(bench, 8, 240, false, true);
    measure_attention(bench, 8, 240, false, false);
    measure_attention(bench, 1, 1500, false, false);
    measure_attention(bench, 32, 48, true, false);
    measure_attention(bench, 1, 1024, true, false);
}
