/* The cases of matrix products, with each library in the place of our own kernel. */
#include "support/test.h"

#include "kernel/cpu/cpu.h"
#include "kernels/harness.h"

static void products_match_the_reference(const char *library, const char *title) {
#ifndef RN_HAVE_BLAS
    skip();
#endif
    RnError err = {0};
    setenv("RN_MATMUL", library, 1);
    RnDevice *device = rn_cpu_open_best(2, RN_PRECISION_FLOAT32, &err);
    if (!device) {
        fail_msg("%s", err.message);
        return;
    }
    assert_non_null(strstr(device->description, title));
    assert_non_null(rn_blas_for(device, &(RnMatmul){16, 16, 16, {.stride = 16}, {.stride = 16}, .y_stride = 16}));

    RnDevice *reference = rn_cpu_open(rn_cpu_find_table("reference"), 1, RN_PRECISION_FLOAT32);
    const RnCaseSetup setup = {reference, &device, .device_count = 1, .repeat = true};
    for (const RnKernelCase *entry = rn_cases(); entry; entry = entry->next)
        if (strstr(entry->name, "matmul") && !rn_case_check(entry, &setup, &err))
            fail_msg("%s", err.message);
    rn_device_close(reference);
    rn_device_close(device);
}

static void onednn_matches_the_reference(void **state) {
    (void)state;
    products_match_the_reference("onednn", "oneDNN");
}

static void openblas_matches_the_reference(void **state) {
    (void)state;
    products_match_the_reference("openblas", "OpenBLAS");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(onednn_matches_the_reference),
        cmocka_unit_test(openblas_matches_the_reference),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
