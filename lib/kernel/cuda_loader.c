#include "kernel/cuda_loader.h"

RnDevice *rn_cuda_open(RnPrecision precision, int local_rank, RnError *err) {
    (void)precision;
    (void)local_rank;
    rn_fail_not_built(err, "CUDA", "nvidia-cuda-toolkit");
    return NULL;
}
