/* The CPU back end: a table of kernels for each instruction set, and one of scalar references. */
#pragma once

#include "kernel/device.h"

typedef struct {
    const char *name;  /* as in RN_ISA */
    const char *title; /* for the log */
    const RnKernels *kernels;
    bool (*is_supported)(void);
    bool (*has_bfloat16)(void);
} RnCpuTable;

/* The tables that this CPU can run, fastest first and the references last; NULL past the end. */
const RnCpuTable *rn_cpu_table(size_t index);
/* NULL if there is none of that name that this CPU can run. */
const RnCpuTable *rn_cpu_find_table(const char *name);

/* With exactly this many threads. The device's precision is float32 unless the table has bfloat16. */
RnDevice *rn_cpu_open(const RnCpuTable *table, int threads, RnPrecision precision);
/* The table that RN_ISA names or else the fastest, with no more threads than there are cores to run them.
 * With `threads` 0 or less, OpenMP chooses. */
RN_MUST_USE RnDevice *rn_cpu_open_best(int threads, RnPrecision precision, RnError *err);
