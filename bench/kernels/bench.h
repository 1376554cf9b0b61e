/* What the kernel benchmarks share. */
#pragma once

#include "kernel/cpu/blas.h"

typedef struct {
    RnDevice *devices[4];
    const char *titles[4];
    int device_count;  /* the first has our own float32 kernels */
    const char *match; /* only rows whose name contains this */
    double seconds;    /* for each figure */
    bool cold;         /* each run takes other operands, so that they come from main memory */
    float *pool;       /* random numbers, from which operands are cut */
    int64_t pool_size, pool_used;
} Bench;

typedef void BenchRun(Bench *bench, RnDevice *device, const void *shape);

/* The next operand of a run. */
float *bench_operand(Bench *bench, int64_t count);
/* Prints the time on the first device, and the speed on that many of them. */
void bench_row(Bench *bench, const char *name, double flops, int devices, BenchRun *run, const void *shape);

const RnBlas *bench_load_onednn(void); /* NULL if it is not installed (Debian: libdnnl-dev) */

void bench_products(Bench *bench);
void bench_packed(Bench *bench);
void bench_convolutions(Bench *bench);
void bench_sequences(Bench *bench);
