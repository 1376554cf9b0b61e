/* What runs in another way outside training gives the numbers of one pass over everything, and in less memory. */
#include "support/network.h"

#include "nn/stepper.h"

#include <math.h>

static RnError err;

static RnTestNetwork network_of(const char *nodes) {
    const char *text = rn_arena_format(
        rn_test_arena(), "{'extern_data': {'audio': {'dim': 1}, 'classes': {'dim': 5, 'sparse': True}}, 'network': %s}",
        nodes);
    return rn_test_network(rn_test_literal(text));
}

/* Noise that grows louder and drifts, so that no stretch has the statistics of the whole. */
static RnTestBatch noise(const int64_t *lengths, size_t count) {
    RnTestBatch batch = {.count = count};
    uint64_t state = 1;
    for (size_t i = 0; i < count; i++) {
        rn_record_set_tag(&batch.records[i], rn_arena_format(rn_test_arena(), "seq-%zu", i));
        float *samples = rn_record_add_new(&batch.records[i], "audio", RN_F32, 2, (int64_t[]){lengths[i], 1}, &err);
        for (int64_t at = 0; at < lengths[i]; at++)
            samples[at] = (float)(rn_test_next_random(&state) % 1000) / 1000 * (float)(at + 1) / (float)lengths[i];
    }
    return batch;
}

static void assert_all_near(const float *got, const float *want, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        assert_near(got[i], want[i], 2e-4 + 2e-4 * fabsf(want[i]));
}

/* A sub-module that is looked at has to run on everything at once. Returns the ratio of the two peaks. */
static double compare_with_whole(const char *nodes, const int64_t *lengths, size_t count) {
    RnTestNetwork split = network_of(nodes), whole = network_of(nodes);
    RnTestBatch batch = noise(lengths, count);
    RnArray got[RN_TEST_MAX_SEQUENCES], want[RN_TEST_MAX_SEQUENCES];
    assert_ok(rn_pass_want(whole.pass, "output.0", &err), err);
    rn_test_outputs(&whole, batch.records, count, "output", want);
    rn_test_outputs(&split, batch.records, count, "output", got);
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(got[i].shape[0], want[i].shape[0]);
        assert_all_near(got[i].data, want[i].data, rn_array_count(&want[i]));
    }
    const double ratio = (double)rn_pass_peak_bytes(split.pass) / (double)rn_pass_peak_bytes(whole.pass);
    rn_test_batch_free(&batch);
    rn_test_network_free(&split);
    rn_test_network_free(&whole);
    return ratio;
}

static void windows_take_a_long_sequence_in_stretches(void **state) {
    (void)state;
    const char *nodes =
        "{'output': {'class': 'Sequential', 'from': 'data:audio', 'layers': ["
        "{'class': 'Conv1d', 'out_dim': 1024, 'filter_size': 4, 'strides': 3, 'padding': 'valid'},"
        "{'class': 'GroupNormSpatial', 'num_groups': 1024, 'activation': 'relu'},"
        "{'class': 'Conv1d', 'out_dim': 4, 'filter_size': 2, 'dilation_rate': 2, 'strides': 2, 'padding': 'valid'},"
        "{'class': 'GroupNormSpatial', 'num_groups': 4}, {'class': 'tanh'},"
        "{'class': 'pool1d', 'mode': 'max', 'pool_size': 2, 'strides': 3},"
        "{'class': 'Conv1d', 'out_dim': 3, 'filter_size': 3, 'padding': 'same'}]}}";
    assert_true(compare_with_whole(nodes, (int64_t[]){300, 25003, 0, 2}, 4) < 0.5);
}

/* Both would fit one group, where neither would be cut into stretches, and its norm would round otherwise. */
static void a_long_sequence_has_the_same_bits_in_any_batch(void **state) {
    (void)state;
    RnTestNetwork net =
        network_of("{'output': {'class': 'Sequential', 'from': 'data:audio', 'layers': ["
                   "{'class': 'Conv1d', 'out_dim': 1024, 'filter_size': 2, 'padding': 'valid'},"
                   "{'class': 'GroupNormSpatial', 'num_groups': 1024}, {'class': 'Linear', 'out_dim': 2}]}}");
    RnTestBatch batch = noise((int64_t[]){5000, 100}, 2);
    RnArray alone[1], together[2];
    rn_test_outputs(&net, batch.records, 1, "output", alone);
    const void *expected = rn_arena_copy(rn_test_arena(), alone->data, rn_array_bytes(alone));
    rn_test_outputs(&net, batch.records, 2, "output", together);
    assert_memory_equal(expected, together->data, rn_array_bytes(alone));
    rn_test_batch_free(&batch);
    rn_test_network_free(&net);
}

static void a_node_takes_a_few_sequences_at_a_time(void **state) {
    (void)state;
    const char *nodes = "{'output': {'class': 'Sequential', 'from': 'data:audio', 'layers': ["
                        "{'class': 'Linear', 'out_dim': 8192}, {'class': 'Linear', 'out_dim': 2},"
                        "{'class': 'SelfAttention', 'num_heads': 1}]}}";
    assert_true(compare_with_whole(nodes, (int64_t[]){500, 400, 0, 600, 700, 1}, 6) < 0.5);
}

static void statistics_of_the_batch_keep_it_together(void **state) {
    (void)state;
    const char *nodes = "{'output': {'class': 'Sequential', 'from': 'data:audio', 'layers': ["
                        "{'class': 'Linear', 'out_dim': 4096}, {'class': 'Linear', 'out_dim': 2},"
                        "{'class': 'BatchNorm', 'track_running_stats': False}]}}";
    compare_with_whole(nodes, (int64_t[]){2100, 30}, 2);
}

static void an_error_in_a_later_group_names_its_sequence(void **state) {
    (void)state;
    RnTestNetwork net = network_of("{'output': {'class': 'Sequential', 'from': 'data:audio', 'layers': ["
                                   "{'class': 'whisper_log_mel', 'n_samples': 1000, 'hop_length': 400},"
                                   "{'class': 'Linear', 'out_dim': 4096}]}}");
    RnTestBatch batch = noise((int64_t[]){900, 1001}, 2);
    rn_pass_begin(net.pass, batch.records, batch.count, &(RnPassMode){0});
    assert_fails(rn_pass_output(net.pass, "output", &err), err, "sequence \"seq-1\" lasts");
    rn_test_batch_free(&batch);
    rn_test_network_free(&net);
}

static const char decoder[] =
    "{'frames': {'class': 'whisper_log_mel', 'from': 'data:audio', 'out_dim': 10, 'n_samples': 4000, 'n_fft': 32,"
    "            'hop_length': 16},"
    " 'output': {'class': 'TransformerDecoder', 'from': 'bos:classes', 'encoder': 'frames', 'model_dim': 8,"
    "            'num_layers': 2, 'num_heads': 2}}";
static const char weights[] = "output.layers.1.cross_att.weights";

/* The second of two sequences takes the begin label alone, and then the other labels in one run. */
static void check_run_of_labels(int64_t beam, bool shows_weights) {
    static int32_t labels[] = {0, 3, 1, 4, 2};
    RnTestNetwork stepped = network_of(decoder), full = network_of(decoder);
    RnTestBatch batch = noise((int64_t[]){1000, 3000}, 2);
    rn_record_add(&batch.records[1], "classes", (RnArray){RN_I32, 1, {4}, labels + 1});
    RnStepper *stepper = rn_stepper_new(stepped.pass, "output", &err);
    assert_ok(stepper, err);
    rn_stepper_expect(stepper, beam);
    /* Two layers keep 16 floats for each of 1000 frames a second, or nothing. */
    if (beam == 1)
        assert_true(isinf(rn_stepper_batch_seconds(stepper)));
    else
        assert_near(rn_stepper_batch_seconds(stepper), (112 << 20) / 128000.0, 1e-3);
    rn_stepper_show(stepper, weights, shows_weights);
    rn_pass_begin(stepped.pass, batch.records, batch.count, &(RnPassMode){0});
    assert_ok(rn_stepper_begin(stepper, &err), err);
    for (int round = 0; round < 2; round++) {
        int32_t first;
        assert_ok(rn_stepper_step(stepper, (int32_t[]){1}, labels, 1, &first, &err), err);
        assert_int_equal(first, 2);
        assert_true(rn_stepper_takes_runs(stepper));
        const RnTensor *logits = rn_stepper_step(stepper, (int32_t[]){2, 3, 4, 5}, labels + 1, 4, &first, &err);
        assert_ok(logits, err);
        RnArray want;
        rn_test_outputs(&full, &batch.records[1], 1, "output", &want);
        assert_all_near(logits->data, (float *)want.data + 5, 4 * 5);
        const RnTensor *shown = rn_stepper_shown(stepper, weights);
        assert_int_equal(shown != NULL, shows_weights);
        rn_test_outputs(&full, &batch.records[1], 1, weights, &want);
        if (shown)
            assert_all_near(shown->data, (float *)want.data + 250 * 2, 4 * 250 * 2);
        rn_stepper_restart(stepper);
    }
    rn_stepper_free(stepper);
    rn_test_batch_free(&batch);
    rn_test_network_free(&stepped);
    rn_test_network_free(&full);
}

static void a_run_of_labels_equals_the_full_pass_whatever_is_kept_of_the_source(void **state) {
    (void)state;
    for (int i = 0; i < 4; i++)
        check_run_of_labels(i < 2 ? 1 : 4, i % 2);
}

static void a_recurrent_decoder_takes_no_runs(void **state) {
    (void)state;
    RnTestNetwork net = network_of("{'embedded': {'class': 'Embedding', 'from': 'bos:classes', 'out_dim': 3},"
                                   " 'output': {'class': 'LSTM', 'from': 'embedded', 'out_dim': 5}}");
    RnTestBatch batch = noise((int64_t[]){1}, 1);
    RnStepper *stepper = rn_stepper_new(net.pass, "output", &err);
    rn_pass_begin(net.pass, batch.records, batch.count, &(RnPassMode){0});
    assert_ok(rn_stepper_begin(stepper, &err), err);
    assert_false(rn_stepper_takes_runs(stepper));
    assert_ok(rn_stepper_step(stepper, (int32_t[]){0}, (int32_t[]){0}, 1, &(int32_t){0}, &err), err);
    assert_false(rn_stepper_takes_runs(stepper));
    rn_stepper_free(stepper);
    rn_test_batch_free(&batch);
    rn_test_network_free(&net);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(windows_take_a_long_sequence_in_stretches),
        cmocka_unit_test(a_long_sequence_has_the_same_bits_in_any_batch),
        cmocka_unit_test(a_node_takes_a_few_sequences_at_a_time),
        cmocka_unit_test(statistics_of_the_batch_keep_it_together),
        cmocka_unit_test(an_error_in_a_later_group_names_its_sequence),
        cmocka_unit_test(a_run_of_labels_equals_the_full_pass_whatever_is_kept_of_the_source),
        cmocka_unit_test(a_recurrent_decoder_takes_no_runs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
