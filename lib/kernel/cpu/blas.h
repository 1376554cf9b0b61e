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

/* The CPU device's library, if it has one and this product is one for it. */
const RnBlas *rn_blas_for(const RnDevice *device, const RnMatmul *call);
/* On the calling thread alone, and without the epilogue and the column sums. */
RN_MUST_USE bool rn_blas_multiply(const RnBlas *blas, const RnMatmul *call);
