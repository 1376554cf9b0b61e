/* Matrix products by oneDNN or OpenBLAS. They are loaded only when chosen, since merely linking oneDNN costs every
 * program start-up time and megabytes of memory. */
#pragma once

#include "kernel/device.h"

typedef struct RnBlas RnBlas;

/* `name` is "onednn" or "openblas". The library stays loaded. */
RN_MUST_USE const RnBlas *rn_blas_load(const char *name, RnError *err);
/* The better one for this kind of CPU among those that are installed, or NULL. */
const RnBlas *rn_blas_load_any(void);
const char *rn_blas_title(const RnBlas *blas);

/* Whether a CPU device has a library, and this product is one for it. */
bool rn_blas_takes(const RnDevice *device, const RnMatmul *call);
/* Without the epilogue and the column sums. A failure is left in the device. */
RN_MUST_USE bool rn_blas_multiply(RnDevice *device, const RnMatmul *call);
