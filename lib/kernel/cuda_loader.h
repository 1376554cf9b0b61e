/* Opens the CUDA back end. It is a library of its own, so that programs start on machines without CUDA. */
#pragma once

#include "kernel/device.h"

/* Loads the library that RN_CUDA_LIBRARY names, or else librn-cuda.so in the program's folder or in ../lib/rn from it.
 */
RN_MUST_USE RnDevice *rn_cuda_open(RnPrecision precision, int local_rank, RnError *err);

/* What the library exports, as rn_cuda_library. */
typedef struct {
    const char *version;
    size_t device_size;
    RnDevice *(*open)(RnPrecision precision, int local_rank, RnError *err);
} RnCudaLibrary;
