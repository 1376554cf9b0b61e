/* Runs the cases of tests/kernels on the CUDA back end: rn-cuda-cases float32|tf32|bfloat16 [small] */
#include <stdio.h>
#include <string.h>

#include "kernel/cpu/cpu.h"
#include "kernel/cuda_loader.h"
#include "kernels/harness.h"

int main(int argc, char **argv) {
    static const char *const precisions[] = {"float32", "tf32", "bfloat16"};
    size_t precision = 0;
    while (argc > 1 && precision < RN_COUNT(precisions) && strcmp(argv[1], precisions[precision]) != 0)
        precision++;
    if (argc < 2 || precision == RN_COUNT(precisions)) {
        fprintf(stderr, "usage: %s float32|tf32|bfloat16 [small]\n", argv[0]);
        return 2;
    }
    RnError err = {0};
    RnDevice *device = rn_cuda_open((RnPrecision)precision, 0, &err);
    if (!device) {
        fprintf(stderr, "%s\n", err.message);
        return 1;
    }
    printf("# %s\n", device->description);
    const RnCaseSetup setup = {.reference = rn_cpu_open(rn_cpu_find_table("reference"), 1, RN_PRECISION_FLOAT32),
                               .devices = &device,
                               .device_count = 1,
                               .small = argc > 2,
                               .repeat = true,
                               .unguarded = argc > 2};
    const int failed = rn_cases_report(&setup);
    rn_device_close(setup.reference);
    rn_device_close(device);
    return failed != 0;
}
