/* Products with packed weights against the same products in doubles, and against plain convolutions. */
#include "support/test.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "kernel/cpu/cpu.h"
#include "kernel/overlap.h"

enum { ROWS = 29, DEPTH = 200, COLUMNS = 40 };

static int8_t values[DEPTH * COLUMNS];
static float x[ROWS][DEPTH], y[ROWS][COLUMNS];

static float draw(uint64_t key, int index) {
    return rn_random_uniform(key, (uint32_t)index) + rn_random_uniform(key + 1, (uint32_t)index) - 1;
}

/* The caller frees the words. */
static RnPackedWeights pack(RnMatrixForm form, RnDtype dtype, const void *from) {
    RnPackedWeights weights = {form, .dtype = dtype};
    RnCarver carver = {0};
    rn_packed_carve_words(&weights, &carver);
    rn_packed_carve_factors(&weights, false, &carver);
    carver = (RnCarver){rn_alloc(carver.used, 1), 0};
    rn_packed_carve_words(&weights, &carver);
    rn_packed_carve_factors(&weights, false, &carver);
    for (int64_t c = 0; weights.scales && c < form.groups * form.columns; c++)
        weights.scales[c] = 1;
    RnError err = {0};
    RnPacker *packer = rn_packer_new(&weights, &err);
    assert_true(rn_packer_add(packer, from, dtype, form.groups * form.columns * rn_matrix_depth(&form)));
    rn_packer_free(packer);
    return weights;
}

static int draw_operands(void **state) {
    (void)state;
    for (int i = 0; i < DEPTH * COLUMNS; i++)
        values[i] = (int8_t)(100 * draw(1, i));
    for (int i = 0; i < ROWS * DEPTH; i++)
        x[i / DEPTH][i % DEPTH] = draw(3, i);
    return 0;
}

static void multiply(const RnCpuTable *table, int threads, bool with_dot_products, int first_row, int rows) {
    RnPackedWeights weights = pack((RnMatrixForm){1, 1, DEPTH, COLUMNS, false}, RN_I8, values);
    RnDevice *device = rn_cpu_open(table, threads, RN_PRECISION_FLOAT32);
    ((RnCpuDevice *)device)->has_dot_products &= with_dot_products;
    device->packed->multiply(device, &(RnPackedProduct){&weights, rows, x[first_row], .y = y[first_row]});
    rn_device_close(device);
    free(weights.words);
}

static double relative_error(int row) {
    double errors = 0, squares = 0;
    for (int c = 0; c < COLUMNS; c++) {
        double exact = 0;
        for (int i = 0; i < DEPTH; i++)
            exact += (double)x[row][i] * values[i * COLUMNS + c];
        errors += (y[row][c] - exact) * (y[row][c] - exact);
        squares += exact * exact;
    }
    return sqrt(errors / squares);
}

static void assert_accurate(double limit) {
    for (size_t table = 0; rn_cpu_table(table); table++) {
        multiply(rn_cpu_table(table), 1, true, 0, ROWS);
        for (int r = 0; r < ROWS; r++)
            assert_true(relative_error(r) < limit);
    }
}

static void rows_of_any_size_keep_their_precision(void **state) {
    (void)state;
    for (int r = 0; r < ROWS; r++)
        for (int i = 0; i < DEPTH; i++)
            x[r][i] *= powf(100, (float)r - 14);
    assert_accurate(0.02);
}

/* With one scale for a row, all but the outlier would round to zero, and the error would be 1. */
static void an_outlier_spoils_only_its_own_block(void **state) {
    (void)state;
    memset(values + 70 * COLUMNS, 0, COLUMNS);
    for (int r = 0; r < ROWS; r++) {
        memset(&x[r][64], 0, RN_PACKED_BLOCK * sizeof(float));
        x[r][70] = 1e6f;
    }
    assert_accurate(0.02);
}

static void the_largest_weights_and_inputs_do_not_saturate(void **state) {
    (void)state;
    for (int i = 0; i < DEPTH * COLUMNS; i++)
        values[i] = i % 2 ? INT8_MIN : INT8_MAX;
    for (int i = 0; i < ROWS * DEPTH; i++) /* runs of equal inputs, from one to a whole block */
        x[i / DEPTH][i % DEPTH] = i % DEPTH % RN_PACKED_BLOCK > i / DEPTH + 3 * (i / DEPTH > 20) ? 0
                                  : i / DEPTH % 2                                                ? 7
                                                                                                 : -7;
    assert_accurate(0.04);
}

static void an_input_that_is_not_finite_spoils_its_row_alone(void **state) {
    (void)state;
    x[3][50] = NAN;
    x[8][199] = INFINITY;
    for (size_t table = 0; rn_cpu_table(table); table++) {
        multiply(rn_cpu_table(table), 1, true, 0, ROWS);
        for (int i = 0; i < ROWS * COLUMNS; i++)
            assert_int_equal(!isfinite(y[i / COLUMNS][i % COLUMNS]), i / COLUMNS == 3 || i / COLUMNS == 8);
    }
}

static void a_row_depends_on_neither_batch_nor_threads_nor_dot_products(void **state) {
    (void)state;
    static float together[ROWS][COLUMNS];
    for (size_t table = 0; rn_cpu_table(table); table++) {
        multiply(rn_cpu_table(table), 3, true, 0, ROWS);
        memcpy(together, y, sizeof y);
        memset(y, 0, sizeof y);
        for (int first = 0, rows = 1; first < ROWS; first += rows++)
            multiply(rn_cpu_table(table), 1, false, first, RN_MIN(rows, ROWS - first));
        assert_memory_equal(together, y, sizeof y);
    }
}

static void convolutions_are_those_of_plain_filters(void **state) {
    (void)state;
    enum { GROUPS = 2, IN = 3, OUT = 5, WINDOW = 3 * 2, COUNT = 7 * 3 * GROUPS * OUT };
    const RnLayout in = {.count = 2, .rows = 13, .offsets = (int32_t[]){0, 4, 13}};
    const RnLayout out = {.count = 2, .rows = 7, .offsets = (int32_t[]){0, 2, 7}};
    const RnWindow window = {&in, &out, {{0, 0, 3, 2, 1, 1}, {4, 3, 2, 1, 2, 1}, {1, 1, 1, 1, 1, 0}}};
    float plain[COUNT], packed[COUNT];
    RnPackedWeights weights = pack((RnMatrixForm){GROUPS, WINDOW, IN, OUT, true}, RN_F32, x[10]);
    RnDevice *device = rn_cpu_open(rn_cpu_find_table("reference"), 1, RN_PRECISION_FLOAT32);
    device->kernels.conv(device, &(RnConv){window, GROUPS * IN, GROUPS * OUT, GROUPS, x[0], x[10], .y.data = plain});
    device->packed->multiply(device, &(RnPackedProduct){&weights, 7 * 3, x[0], window, .y = packed});
    for (int i = 0; i < COUNT; i++)
        assert_float_equal(packed[i], plain[i], 1e-6);
    rn_device_close(device);
    free(weights.words);
}

enum { CHANNELS = 32, TAPS = 3, FILTERS = 32, FRAMES = 40 };
static float frames[FRAMES][CHANNELS], filters[FILTERS][CHANNELS][TAPS], filtered[FRAMES][FILTERS];

/* Sequences of `frames` from offsets[0] on, with a stride of 1 and the padding "same". */
static void convolve_in_pairs(const RnCpuTable *table, int threads, int count, const int32_t *offsets) {
    int32_t own[4];
    for (int i = 0; i <= count; i++)
        own[i] = offsets[i] - offsets[0];
    const RnLayout layout = {.count = count, .rows = own[count], .offsets = own};
    const RnWindow window = {&layout, &layout, {{0, 0, TAPS, 1, 1, 1}, {1, 1, 1, 1, 1, 0}, {1, 1, 1, 1, 1, 0}}};
    RnPackedWeights weights = pack((RnMatrixForm){1, TAPS, CHANNELS, FILTERS, true}, RN_F32, filters);
    const RnPackedProduct call = {&weights, layout.rows, frames[offsets[0]], window, .y = filtered[offsets[0]]};
    assert_true(rn_overlap_of(&call).pairs > 0);
    RnDevice *device = rn_cpu_open(table, threads, RN_PRECISION_FLOAT32);
    device->packed->multiply(device, &call);
    rn_device_close(device);
    free(weights.words);
}

static int draw_convolution(void **state) {
    (void)state;
    for (int i = 0; i < FRAMES * CHANNELS; i++)
        frames[i / CHANNELS][i % CHANNELS] = draw(5, i);
    for (int i = 0; i < FILTERS * CHANNELS * TAPS; i++)
        filters[i / TAPS / CHANNELS][i / TAPS % CHANNELS][i % TAPS] = draw(7, i);
    return 0;
}

static void paired_rows_depend_on_neither_batch_nor_threads(void **state) {
    (void)state;
    static const int32_t offsets[] = {0, 7, 8, FRAMES};
    static float together[FRAMES][FILTERS];
    for (size_t table = 0; rn_cpu_table(table); table++) {
        convolve_in_pairs(rn_cpu_table(table), 3, 3, offsets);
        memcpy(together, filtered, sizeof filtered);
        memset(filtered, 0, sizeof filtered);
        for (int i = 0; i < 3; i++)
            convolve_in_pairs(rn_cpu_table(table), 1, 1, offsets + i);
        assert_memory_equal(together, filtered, sizeof filtered);
    }
}

/* Neither a loud channel with small weights, nor a loud frame outside its window, costs a row any precision. */
static void paired_rows_are_as_accurate_as_plain_sums(void **state) {
    (void)state;
    enum { LOUD_CHANNEL = 4, LOUD_FRAME = 21 };
    for (int t = 0; t < FRAMES; t++)
        frames[t][LOUD_CHANNEL] *= 1e5f;
    for (int i = 0; i < FILTERS * TAPS; i++)
        filters[i / TAPS][LOUD_CHANNEL][i % TAPS] *= 1e-5f;
    frames[LOUD_FRAME][0] = 1e20f;
    for (size_t table = 0; rn_cpu_table(table); table++) {
        convolve_in_pairs(rn_cpu_table(table), 1, 1, (int32_t[]){0, FRAMES});
        for (int i = FILTERS; i < (FRAMES - 1) * FILTERS; i++) {
            const int t = i / FILTERS, filter = i % FILTERS;
            double exact = 0;
            for (int k = 0; k < CHANNELS * TAPS; k++)
                exact += (double)frames[t + k % TAPS - 1][k / TAPS] * filters[filter][k / TAPS][k % TAPS];
            if (abs(t - LOUD_FRAME) > 1)
                assert_near(filtered[t][filter], exact, 3e-6);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(rows_of_any_size_keep_their_precision, draw_operands),
        cmocka_unit_test_setup(an_outlier_spoils_only_its_own_block, draw_operands),
        cmocka_unit_test_setup(the_largest_weights_and_inputs_do_not_saturate, draw_operands),
        cmocka_unit_test_setup(an_input_that_is_not_finite_spoils_its_row_alone, draw_operands),
        cmocka_unit_test_setup(a_row_depends_on_neither_batch_nor_threads_nor_dot_products, draw_operands),
        cmocka_unit_test_setup(convolutions_are_those_of_plain_filters, draw_operands),
        cmocka_unit_test_setup(paired_rows_depend_on_neither_batch_nor_threads, draw_convolution),
        cmocka_unit_test_setup(paired_rows_are_as_accurate_as_plain_sums, draw_convolution),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
