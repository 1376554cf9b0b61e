/* Host memory for tensors. Large blocks lie in huge pages, which spare the kernels page faults and TLB misses. */
#pragma once

#include "base/error.h"

/* Aligned to 256 bytes, and not zeroed. Failing is an RN_ERROR_MEMORY. */
RN_MUST_USE void *rn_pages_allocate(size_t bytes, RnError *err);
void rn_pages_release(void *block, size_t bytes);
