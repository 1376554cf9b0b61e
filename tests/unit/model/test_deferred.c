/* Matrices that stay in their file at first give the right products, or an error if the file has changed. */
#include "support/test.h"

#include "kernel/bfloat16.h"
#include "kernel/cpu/cpu.h"
#include "model/model.h"

#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { ROWS = 20, IN = 96, HIDDEN = 1024, OUT = 16, MANY_RUNS = 6 };

static const float STEP = 1.0f / 254;
static RnError err;
static float x[ROWS][IN], first[IN][HIDDEN], second[HIDDEN][OUT];
static const char *path;
static RnDevice *device;
static RnModel *model;

static void draw(float *values, size_t count, uint64_t key) {
    for (size_t i = 0; i < count; i++)
        values[i] = rn_random_uniform(key, (uint32_t)i) - 0.5f;
}

/* Rounds the matrix, which then has exactly the values of the file. */
static void add_matrix(RnRecord *contents, const char *name, RnArray matrix, RnDtype dtype) {
    float *values = matrix.data;
    const int64_t columns = matrix.shape[1], count = matrix.shape[0] * columns;
    matrix.dtype = dtype;
    matrix.data = rn_arena_alloc(rn_test_arena(), (size_t)count, sizeof(float));
    for (int64_t i = 0; i < count; i++) {
        if (dtype == RN_I8) {
            ((int8_t *)matrix.data)[i] = (int8_t)lrintf(values[i] / STEP);
            values[i] = rintf(values[i] / STEP) * STEP;
        } else {
            rn_element_set(matrix.data, dtype, i, values[i]);
            values[i] = rn_element_get(matrix.data, dtype, i);
        }
    }
    rn_record_add(contents, name, matrix);
    if (dtype != RN_I8)
        return;
    float *scales = rn_arena_alloc(rn_test_arena(), (size_t)columns, sizeof *scales);
    for (int64_t c = 0; c < columns; c++)
        scales[c] = STEP;
    rn_record_add(contents, rn_arena_format(rn_test_arena(), "%s.int8_scale", name),
                  (RnArray){RN_F32, 2, {1, columns}, scales});
    rn_record_set_text(contents, "rn.format", "2", 1);
}

static void save_as(RnDtype dtype) {
    static const char config[] =
        "{\"network\": {\"hidden\": {\"class\": \"Linear\", \"from\": \"data\", \"out_dim\": 1024, \"with_bias\": false},"
        "\"output\": {\"class\": \"Linear\", \"from\": \"hidden\", \"out_dim\": 16, \"with_bias\": false}}}";
    static const char keys[] = "{\"data\": {\"dim\": 96}}";
    RnRecord contents = {0};
    rn_record_set_text(&contents, "rn.config", config, strlen(config));
    rn_record_set_text(&contents, "rn.extern_data", keys, strlen(keys));
    add_matrix(&contents, "hidden.weight", (RnArray){RN_F32, 2, {IN, HIDDEN}, first}, dtype);
    add_matrix(&contents, "output.weight", (RnArray){RN_F32, 2, {HIDDEN, OUT}, second}, dtype);
    assert_ok(rn_ckpt_save(&contents, path, &err), err);
    rn_record_free(&contents);
}

static void save(void) {
    save_as(RN_F32);
}

static int set_up(void **state) {
    static int number;
    (void)state;
    path = rn_test_path(rn_arena_format(rn_test_arena(), "%d.safetensors", number++));
    draw(*x, (size_t)ROWS * IN, 1);
    draw(*first, (size_t)IN * HIDDEN, 2);
    draw(*second, (size_t)HIDDEN * OUT, 3);
    device = rn_cpu_open(rn_cpu_table(0), 3, RN_PRECISION_FLOAT32);
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    rn_model_free(model);
    rn_device_close(device);
    return 0;
}

static bool load(void) {
    model = rn_model_open(&(RnModelSource){path, .may_be_brief = true}, &err);
    return model && rn_model_load(model, NULL, device, &err);
}

/* NULL after a failure. */
static const RnTensor *run(void) {
    RnRecord record = {0};
    rn_record_set_tag(&record, "only");
    rn_record_add(&record, "data", (RnArray){RN_F32, 2, {ROWS, IN}, x});
    rn_pass_begin(model->pass, &record, 1, &(RnPassMode){0});
    const RnTensor *y = rn_pass_output(model->pass, "output", &err);
    rn_record_free(&record);
    return y;
}

static void assert_runs_within(int count, double tolerance) {
    double exact[ROWS][OUT] = {{0}};
    for (int r = 0; r < ROWS; r++) {
        for (int h = 0; h < HIDDEN; h++) {
            double hidden = 0;
            for (int i = 0; i < IN; i++)
                hidden += (double)x[r][i] * first[i][h];
            for (int c = 0; c < OUT; c++)
                exact[r][c] += hidden * second[h][c];
        }
    }
    for (int done = 0; done < count; done++) {
        const RnTensor *y = run();
        assert_ok(y, err);
        for (int i = 0; i < ROWS * OUT; i++)
            assert_near(((const float *)y->data)[i], exact[i / OUT][i % OUT], tolerance);
    }
}

static void assert_right_runs(int count) {
    assert_runs_within(count, 1e-4);
}

static void overwrite_last_weight(void) {
    const float other = 7;
    const int descriptor = open(path, O_WRONLY);
    const off_t end = lseek(descriptor, 0, SEEK_END);
    assert_int_equal(pwrite(descriptor, &other, sizeof other, end - (off_t)sizeof other), sizeof other);
    close(descriptor);
}

static void products_are_right_before_and_after_the_matrices_move_in(void **state) {
    (void)state;
    save();
    assert_ok(load(), err);
    assert_right_runs(MANY_RUNS);
    overwrite_last_weight();
    assert_right_runs(1);
}

static void assert_same_as_when_held(void) {
    float held[ROWS][OUT];
    model = rn_model_open(&(RnModelSource){path, .may_be_brief = false}, &err);
    assert_ok(model && rn_model_load(model, NULL, device, &err), err);
    memcpy(held, run()->data, sizeof held);
    rn_model_free(model);
    assert_ok(load(), err);
    for (int done = 0; done < MANY_RUNS; done++)
        assert_memory_equal(run()->data, held, sizeof held);
    rn_model_free(model);
}

static void assert_deferred_right(RnDtype dtype, double tolerance) {
    save_as(dtype);
    assert_same_as_when_held();
    assert_ok(load(), err);
    assert_runs_within(1, tolerance);
    overwrite_last_weight();
    assert_fails(run(), err, path, "has changed");
}

static void bfloat16_stays_in_the_file_too(void **state) {
    (void)state;
    assert_deferred_right(RN_BF16, 1e-4);
}

/* The last column has the largest norm, which limits all inputs to about 6 bits. The results are near 8 in size. */
static void int8_stays_in_the_file_too(void **state) {
    (void)state;
    for (int i = 0; i < IN; i++)
        first[i][HIDDEN - 1] = 0.5f;
    assert_deferred_right(RN_I8, 1);
}

static void a_file_may_be_removed_or_renamed_over(void **state) {
    (void)state;
    save();
    assert_ok(load(), err);
    assert_int_equal(rename(rn_test_file("newer", "other bytes"), path), 0);
    assert_right_runs(MANY_RUNS);
}

static void a_file_that_is_written_over_is_an_error_however_often_it_is_tried(void **state) {
    (void)state;
    save();
    assert_ok(load(), err);
    assert_right_runs(1);
    overwrite_last_weight();
    for (int i = 0; i < MANY_RUNS; i++)
        assert_fails(run(), err, path, "has changed");
    assert_true(rn_deferred_has_lost_file(model->deferred));
}

static void the_same_weights_in_another_order_are_an_error(void **state) {
    (void)state;
    save();
    assert_ok(load(), err);
    const size_t half = sizeof second / 2;
    const int descriptor = open(path, O_WRONLY);
    assert_true(lseek(descriptor, -(off_t)sizeof second, SEEK_END) > 0);
    assert_int_equal(write(descriptor, (const char *)second + half, half), half);
    assert_int_equal(write(descriptor, second, half), half);
    close(descriptor);
    assert_fails(run(), err, path, "has changed");
}

static void a_file_that_is_cut_is_an_error(void **state) {
    (void)state;
    save();
    assert_ok(load(), err);
    assert_int_equal(truncate(path, 5000), 0);
    assert_fails(run(), err, path, "cannot get the weights again");
}

static void damage_is_found_in_loading(void **state) {
    (void)state;
    save();
    overwrite_last_weight();
    assert_fails(load(), err, "damaged", "checksum");
}

static void a_weight_that_is_not_finite_is_found_in_loading(void **state) {
    (void)state;
    first[IN - 1][3] = INFINITY;
    save();
    assert_fails(load(), err, "hidden.weight", "NaN or infinity");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(products_are_right_before_and_after_the_matrices_move_in, set_up, tear_down),
        cmocka_unit_test_setup_teardown(bfloat16_stays_in_the_file_too, set_up, tear_down),
        cmocka_unit_test_setup_teardown(int8_stays_in_the_file_too, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_file_may_be_removed_or_renamed_over, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_file_that_is_written_over_is_an_error_however_often_it_is_tried, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(the_same_weights_in_another_order_are_an_error, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_file_that_is_cut_is_an_error, set_up, tear_down),
        cmocka_unit_test_setup_teardown(damage_is_found_in_loading, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_weight_that_is_not_finite_is_found_in_loading, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
