/* The card's memory, and copies to and from it. */
#pragma once

#include "kernel/cuda/cuda.h"

/* Fills in the device's memory table, all but `close`. A failure is left in the device. */
bool rn_cuda_memory_open(RnCuda *cuda);
void rn_cuda_memory_close(RnCuda *cuda); /* also after a failed open */
