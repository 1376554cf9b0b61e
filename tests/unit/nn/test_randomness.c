/* The statistics of dropout, zoneout, SpecAugment and initial parameters. The seeds are fixed. */
#include "support/network.h"

#include <math.h>

enum { SEQUENCES = 4, FRAMES = 150, CHANNELS = 30, ROWS = SEQUENCES * FRAMES, COUNT = ROWS * CHANNELS };

static RnError err;
static RnTestBatch ones = {.count = SEQUENCES};

static int make_batch(void **state) {
    (void)state;
    for (RnRecord *record = ones.records; record < ones.records + SEQUENCES; record++) {
        rn_record_set_tag(record, "ones");
        float *data = rn_record_add_new(record, "data", RN_F32, 2, (int64_t[]){FRAMES, CHANNELS}, &err);
        for (int i = 0; i < FRAMES * CHANNELS; i++)
            data[i] = 1;
    }
    return 0;
}

static int free_batch(void **state) {
    (void)state;
    rn_test_batch_free(&ones);
    return 0;
}

static RnTestNetwork network_with(const char *keys, const char *nodes) {
    return rn_test_network(rn_test_literal(
        rn_arena_format(rn_test_arena(), "{%s 'extern_data': {'data': {'dim': 30}}, 'network': {%s}}", keys, nodes)));
}

static RnPassMode training(int64_t step, uint64_t seed) {
    return (RnPassMode){.training = true, .step = step, .seed = seed};
}

/* Of the whole batch, [ROWS, CHANNELS]. */
static const float *output_of(RnTestNetwork *net, RnPassMode mode) {
    rn_pass_begin(net->pass, ones.records, ones.count, &mode);
    const RnTensor *output = rn_pass_output(net->pass, "output", &err);
    assert_ok(output, err);
    assert_int_equal(rn_tensor_count(output), COUNT);
    return rn_arena_copy(rn_test_arena(), output->data, COUNT * sizeof(float));
}

/* Within four standard deviations of the binomial. */
static void assert_both_zero(const float *a, const float *b, int count, double probability) {
    double zeros = 0;
    for (int i = 0; i < count; i++)
        zeros += a[i] == 0 && b[i] == 0;
    assert_near(zeros / count, probability, 4 * sqrt(probability * (1 - probability) / count));
}

static void dropout_zeroes_its_share_independently_and_scales_the_rest(void **state) {
    (void)state;
    RnTestNetwork net = network_with("", "'output': {'class': 'dropout', 'drop_prob': 0.3}");
    const float *y = output_of(&net, training(1, 1)), *unchanged = output_of(&net, (RnPassMode){0});
    for (int i = 0; i < COUNT; i++) {
        assert_near(y[i], y[i] == 0 ? 0 : 1 / 0.7, 1e-4);
        assert_near(unchanged[i], 1, 0);
    }
    assert_both_zero(y, y, COUNT, 0.3);
    const int distances[] = {1, 2, 16, CHANNELS, FRAMES * CHANNELS};
    for (size_t i = 0; i < RN_COUNT(distances); i++)
        assert_both_zero(y, y + distances[i], COUNT - distances[i], 0.3 * 0.3);
    assert_both_zero(y, output_of(&net, training(2, 1)), COUNT, 0.3 * 0.3);
    assert_both_zero(y, output_of(&net, training(1, 2)), COUNT, 0.3 * 0.3);
    assert_memory_equal(y, output_of(&net, training(1, 1)), COUNT * sizeof(float));
    rn_test_network_free(&net);
}

static void each_node_and_each_turn_of_a_loop_has_its_own_mask(void **state) {
    (void)state;
    RnTestNetwork twice = network_with("", "'first': {'class': 'dropout', 'drop_prob': 0.5},"
                                           "'output': {'class': 'dropout', 'from': 'first', 'drop_prob': 0.5}");
    const float *y = output_of(&twice, training(1, 1));
    assert_both_zero(y, y, COUNT, 0.75);
    rn_test_network_free(&twice);

    RnTestNetwork loop =
        network_with("", "'sum': {'class': 'expr', 'from': ['data', 'prev:output'], 'formula': 'data + 0 * source(1)'},"
                         "'output': {'class': 'dropout', 'from': 'sum', 'drop_prob': 0.5}");
    y = output_of(&loop, training(1, 1));
    assert_both_zero(y, y + CHANNELS, COUNT - CHANNELS, 0.25);
    rn_test_network_free(&loop);
}

static int rows_like_the_first(const char *keys, const char *node) {
    RnTestNetwork net = network_with(keys, node);
    const float *y = output_of(&net, training(1, 1)), *plain = output_of(&net, (RnPassMode){0});
    assert_true(fabsf(y[0] - plain[0]) > 0.01f);
    int count = 0;
    for (const float *row = y; row < y + COUNT; row += CHANNELS) {
        float distance = 0;
        for (int i = 0; i < CHANNELS; i++)
            distance = fmaxf(distance, fabsf(row[i] - y[i]));
        count += distance < 1e-4f;
    }
    rn_test_network_free(&net);
    return count;
}

static void modules_share_one_mask_over_batch_and_time_unless_the_config_says_no(void **state) {
    (void)state;
    const char *block = "'output': {'class': 'FeedForward', 'dropout': 0.5}";
    assert_int_equal(rows_like_the_first("", block), ROWS);
    assert_int_equal(rows_like_the_first("'rf_dropout_broadcast': False,", block), 1);
    assert_int_equal(rows_like_the_first("", "'output': {'class': 'dropout', 'drop_prob': 0.5, 'axis': 'feature'}"),
                     ROWS);
}

/* All weights are 1 / FRAMES and all values are equal, so a row is the plain one times a scaled binomial. */
static void attention_dropout_keeps_the_mean_and_has_the_binomial_variance(void **state) {
    (void)state;
    RnTestNetwork net =
        network_with("'rf_dropout_broadcast': False,",
                     "'output': {'class': 'SelfAttention', 'num_heads': 1, 'proj_dim': None, 'att_dropout': 0.4}");
    const float *y = output_of(&net, training(1, 1)), plain = *output_of(&net, (RnPassMode){0});
    const double variance = 0.4 / 0.6 / FRAMES;
    double sum = 0, squares = 0;
    for (const float *row = y; row < y + COUNT; row += CHANNELS) {
        sum += *row / plain - 1;
        squares += pow(*row / plain - 1, 2);
    }
    assert_near(sum / ROWS, 0, 4 * sqrt(variance / ROWS));
    assert_near(squares / ROWS, variance, 4 * variance * sqrt(2.0 / ROWS));
    rn_test_network_free(&net);
}

/* The first frame's earlier output is zero. */
static void zoneout_keeps_its_share_of_the_old_output(void **state) {
    (void)state;
    enum { STEPS = 10 };
    RnTestNetwork net =
        network_with("'rf_dropout_broadcast': False,",
                     "'output': {'class': 'ZoneoutLSTM', 'out_dim': 30, 'zoneout_factor_output': 0.25}");
    const float *expected = output_of(&net, (RnPassMode){0});
    float firsts[STEPS * SEQUENCES * CHANNELS], *first = firsts;
    for (int step = 0; step < STEPS; step++) {
        const float *y = output_of(&net, training(step, 1));
        for (int sequence = 0; sequence < SEQUENCES; sequence++) {
            for (int i = 0; i < CHANNELS; i++, first++) {
                *first = y[sequence * FRAMES * CHANNELS + i];
                assert_near(*first, *first == 0 ? 0 : expected[i] / 0.75, 1e-5);
            }
        }
    }
    assert_both_zero(firsts, firsts, RN_COUNT(firsts), 0.25);
    rn_test_network_free(&net);
}

/* Adds the shares of a sequence's frames and of its channels that are masked, and checks that nothing else is. */
static void add_masked_shares(const float *y, double *frames, double *channels) {
    bool frame_kept[FRAMES] = {0}, channel_kept[CHANNELS] = {0};
    for (int i = 0; i < FRAMES * CHANNELS; i++)
        if (y[i] != 0)
            frame_kept[i / CHANNELS] = channel_kept[i % CHANNELS] = true;
    int wrong = 0;
    for (int i = 0; i < FRAMES * CHANNELS; i++)
        wrong += y[i] != (frame_kept[i / CHANNELS] && channel_kept[i % CHANNELS] ? 1.0f : 0.0f);
    assert_int_equal(wrong, 0);
    for (int i = 0; i < FRAMES; i++)
        *frames += (double)!frame_kept[i] / FRAMES;
    for (int i = 0; i < CHANNELS; i++)
        *channels += (double)!channel_kept[i] / CHANNELS;
}

static void specaugment_masks_as_much_as_returnns_at_each_stage(void **state) {
    (void)state;
    enum { STEPS = 150, DRAWS = STEPS * SEQUENCES };
    /* The means of rf.audio.specaugment over 20,000 such sequences. */
    static const struct {
        int64_t first_step;
        double frames, channels;
    } stages[] = {{0, 0.032, 0.106}, {1000, 0.079, 0.208}, {2000, 0.153, 0.339}};
    RnTestNetwork net = network_with("", "'output': {'class': 'specaugment', 'max_consecutive_spatial_dims': 9}");
    for (size_t i = 0; i < RN_COUNT(stages); i++) {
        double frames = 0, channels = 0;
        for (int step = 0; step < STEPS; step++) {
            const float *y = output_of(&net, training(stages[i].first_step + step, 1));
            for (const float *sequence = y; sequence < y + COUNT; sequence += (size_t)FRAMES * CHANNELS)
                add_masked_shares(sequence, &frames, &channels);
        }
        assert_near(frames / DRAWS, stages[i].frames, 0.01);
        assert_near(channels / DRAWS, stages[i].channels, 0.02);
    }
    assert_memory_equal(output_of(&net, (RnPassMode){0}), rn_record_array(ones.records, "data")->data,
                        sizeof(float) * FRAMES * CHANNELS);
    rn_test_network_free(&net);
}

static const float *initial_values(RnTestNetwork *net, const char *name, uint64_t seed, int64_t *count) {
    assert_ok(rn_params_initialise(net->params, seed, &err), err);
    const RnParam *param = rn_params_find(net->params, name);
    assert_non_null(param);
    *count = param->count;
    return rn_arena_copy(rn_test_arena(), param->tensor.data, (size_t)param->count * sizeof(float));
}

static double mean_product(const float *a, const float *b, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += (double)a[i] * b[i];
    return sum / (double)count;
}

static void weights_begin_uniform_with_glorots_variance_and_independent(void **state) {
    (void)state;
    static const struct {
        const char *node, *param;
        double fans;
    } cases[] = {
        {"'Linear', 'out_dim': 70", "weight", 30 + 70},
        {"'Conv1d', 'out_dim': 40, 'filter_size': 5, 'groups': 2, 'padding': 'same'", "filter", 5 * (15 + 40)},
        {"'TransposedConv1d', 'out_dim': 40, 'filter_size': 3, 'padding': 'same'", "filter", 3 * (30 + 40)},
        {"'LSTM', 'out_dim': 40", "rec_weight", 40 + 4 * 40},
    };
    for (size_t i = 0; i < RN_COUNT(cases); i++) {
        RnArena *arena = rn_test_arena();
        RnTestNetwork net = network_with(
            "", rn_arena_format(arena, "'a': {'class': %s}, 'b': {'class': %s}", cases[i].node, cases[i].node));
        const char *name = rn_arena_format(arena, "a.%s", cases[i].param);
        int64_t count;
        const float *values = initial_values(&net, name, 1, &count);
        const double variance = 2 / cases[i].fans, tolerance = 4 * variance / sqrt((double)count);
        float least = 0, most = 0;
        for (int64_t j = 0; j < count; j++) {
            least = fminf(least, values[j]);
            most = fmaxf(most, values[j]);
        }
        assert_near(least / sqrt(3 * variance), -0.995, 0.0051);
        assert_near(most / sqrt(3 * variance), 0.995, 0.0051);
        assert_near(mean_product(values, values, count), variance, tolerance);
        const float *others[] = {values + 1, initial_values(&net, name, 2, &count),
                                 initial_values(&net, rn_arena_format(arena, "b.%s", cases[i].param), 1, &count)};
        for (size_t j = 0; j < RN_COUNT(others); j++)
            assert_near(mean_product(values, others[j], count - 1), 0, tolerance);
        rn_test_network_free(&net);
    }
}

static void biases_begin_at_zero_and_scales_at_one(void **state) {
    (void)state;
    RnTestNetwork net = network_with("", "'output': {'class': 'ConformerEncoderLayer', 'num_heads': 2}");
    static const struct {
        const char *name;
        float value;
    } cases[] = {
        {"output.ffn1.linear_ff.bias", 0},          {"output.final_layer_norm.scale", 1},
        {"output.final_layer_norm.bias", 0},        {"output.conv_block.norm.gamma", 1},
        {"output.conv_block.norm.running_mean", 0}, {"output.conv_block.norm.running_variance", 1},
    };
    for (size_t i = 0; i < RN_COUNT(cases); i++) {
        int64_t count;
        const float *values = initial_values(&net, cases[i].name, 1, &count);
        for (int64_t j = 0; j < count; j++)
            assert_near(values[j], cases[i].value, 0);
    }
    rn_test_network_free(&net);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dropout_zeroes_its_share_independently_and_scales_the_rest),
        cmocka_unit_test(each_node_and_each_turn_of_a_loop_has_its_own_mask),
        cmocka_unit_test(modules_share_one_mask_over_batch_and_time_unless_the_config_says_no),
        cmocka_unit_test(attention_dropout_keeps_the_mean_and_has_the_binomial_variance),
        cmocka_unit_test(zoneout_keeps_its_share_of_the_old_output),
        cmocka_unit_test(specaugment_masks_as_much_as_returnns_at_each_stage),
        cmocka_unit_test(weights_begin_uniform_with_glorots_variance_and_independent),
        cmocka_unit_test(biases_begin_at_zero_and_scales_at_one),
    };
    return cmocka_run_group_tests(tests, make_batch, free_batch);
}
