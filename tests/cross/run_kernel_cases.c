/* Runs the cases of tests/kernels on one table. It needs no test framework, so a bare cross compiler can build it. */
#include <stdio.h>

#include "kernel/cpu/cpu.h"
#include "kernels/harness.h"

int main(int argc, char **argv) {
    const RnCpuTable *table = argc == 2 ? rn_cpu_find_table(argv[1]) : NULL;
    if (!table) {
        fprintf(stderr, "usage: %s ISA, where this CPU can run that instruction set\n", argv[0]);
        return 2;
    }
    RnDevice *reference = rn_cpu_open(rn_cpu_find_table("reference"), 1, RN_PRECISION_FLOAT32);
    RnDevice *device = rn_cpu_open(table, 2, RN_PRECISION_FLOAT32);
    /* Small, for the emulator's sake. Large sizes run natively on the baseline, which has the same source. */
    const int failed = rn_cases_report(&(RnCaseSetup){reference, &device, .device_count = 1, .small = true});
    rn_device_close(device);
    rn_device_close(reference);
    return failed > 0;
}
