/* Times the costly kernels, and products beside oneDNN and OpenBLAS where those are installed. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "bench.h"
#include "config/cli.h"
#include "kernel/cpu/cpu.h"

enum { POOL_FLOATS = 48 << 20 };

float *bench_operand(Bench *bench, int64_t count) {
    if (bench->pool_used + count > bench->pool_size)
        bench->pool_used = 0;
    float *operand = bench->pool + bench->pool_used;
    bench->pool_used += (count + 63) / 64 * 64;
    return operand;
}

static double time_one_run(Bench *bench, RnDevice *device, BenchRun *run, const void *shape) {
    if (!bench->cold)
        bench->pool_used = 0;
    const double start = rn_seconds();
    run(bench, device, shape);
    return rn_seconds() - start;
}

/* The devices take turns and each one's best run counts, because machines are shared and their speed drifts. */
void bench_row(Bench *bench, const char *name, double flops, int devices, BenchRun *run, const void *shape) {
    if (!strstr(name, bench->match))
        return;
    double best[RN_COUNT(bench->devices)] = {0};
    const double end = rn_seconds() + devices * bench->seconds;
    for (int round = 0; round < 3 || rn_seconds() < end; round++) {
        for (int i = 0; i < devices; i++) {
            const double seconds = time_one_run(bench, bench->devices[i], run, shape);
            best[i] = round == 0 ? seconds : RN_MIN(best[i], seconds);
        }
    }
    printf("%-40s%10.1f", name, best[0] * 1e6);
    for (int i = 0; i < devices; i++)
        printf("%10.0f", flops / best[i] * 1e-9);
    putchar('\n');
}

static void add_device(Bench *bench, const char *title, RnDevice *device) {
    bench->titles[bench->device_count] = title;
    bench->devices[bench->device_count++] = device;
}

static RnDevice *open_device(RnPrecision precision, RnError *err) {
    setenv("RN_MATMUL", "own", 1);
    return rn_cpu_open_best(0, precision, err);
}

static void add_peers(Bench *bench) {
    RnError ignored = {0};
    const RnBlas *libraries[] = {bench_load_onednn(), rn_openblas_load(&ignored)};
    for (size_t i = 0; i < RN_COUNT(libraries); i++) {
        RnDevice *device = libraries[i] ? open_device(RN_PRECISION_FLOAT32, &ignored) : NULL;
        if (!device)
            continue;
        rn_cpu_use_blas(device, libraries[i]);
        add_device(bench, libraries[i]->title, device);
    }
}

static bool set_up(Bench *bench, bool alone, RnError *err) {
    RnDevice *own = open_device(RN_PRECISION_FLOAT32, err);
    if (!own)
        return false;
    add_device(bench, "own", own);
    RnDevice *rounding = open_device(RN_PRECISION_BFLOAT16, err);
    if (rounding && rounding->precision == RN_PRECISION_BFLOAT16)
        add_device(bench, "bfloat16", rounding);
    else
        rn_device_close(rounding);
    if (!alone)
        add_peers(bench);
    bench->pool = rn_device_allocate(own, POOL_FLOATS * sizeof(float), err);
    for (uint32_t i = 0; bench->pool && i < POOL_FLOATS; i++)
        bench->pool[i] = (rn_random_uniform(1, i) - 0.5f) / 64;
    return bench->pool != NULL;
}

int main(int argc, char **argv) {
    Bench bench = {.match = "", .seconds = 0.04, .pool_size = POOL_FLOATS};
    bool alone = false;
    const RnCliOption options[] = {
        {"--match=TEXT", "only the rows whose name contains this", .string = &bench.match},
        {"--cold", "take the operands from main memory", .flag = &bench.cold},
        {"--alone", "leave out the libraries", .flag = &alone},
        {0},
    };
    RnCli cli = {.name = "bench-kernels",
                 .usage = "[OPTION]...",
                 .summary = "Time matrix products, convolutions, the LSTM and attention.",
                 .options = options};
    if (!rn_cli_parse(&cli, argc, argv))
        return cli.status;
    RnError err = {0};
    if (!set_up(&bench, alone, &err))
        return rn_cli_fail(&cli, &err);

    printf("%s: microseconds, then GFLOP/s\n%50s", bench.devices[0]->description, "own");
    for (int i = 0; i < bench.device_count; i++)
        printf("%10s", bench.titles[i]);
    putchar('\n');
    bench_products(&bench);
    bench_packed(&bench);
    bench_convolutions(&bench);
    bench_sequences(&bench);
    rn_device_release(bench.devices[0], bench.pool, POOL_FLOATS * sizeof(float));
    for (int i = 0; i < bench.device_count; i++)
        rn_device_close(bench.devices[i]);
    return rn_cli_finish(&cli);
}
