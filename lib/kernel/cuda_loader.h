/* Opens the CUDA back end. */
#pragma once

#include "kernel/device.h"

RN_MUST_USE RnDevice *rn_cuda_open(RnPrecision precision, int local_rank, RnError *err);
