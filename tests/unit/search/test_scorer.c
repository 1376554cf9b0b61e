/* Scores from an output layer's digests, against log-probabilities in doubles. */
#include "support/test.h"

#include "kernel/cpu/cpu.h"
#include "kernel/packed.h"
#include "search/scorer.h"

enum { ROWS = 2, DEPTH = 32, CLASSES = 5 * RN_DIGEST_COLUMNS + 7, BEST = 9 };

static RnError err;
static float bias[CLASSES], offsets[CLASSES];

static int set_up(void **state) {
    (void)state;
    for (uint32_t c = 0; c < CLASSES; c++) {
        bias[c] = 30 * rn_random_uniform(1, c);
        offsets[c] = 0;
    }
    return 0;
}

/* The weights are zero, so each row's logits are the bias. */
static bool score(const RnCpuTable *table, RnScorer *scorer, RnScoreRequest request, RnScores *scores) {
    static float x[ROWS * DEPTH], y[ROWS * CLASSES];
    static RnDigest digests[ROWS * CLASSES];
    RnPackedWeights weights = {{1, 1, DEPTH, CLASSES, false}, .dtype = RN_F32};
    weights.words =
        rn_arena_alloc(rn_test_arena(), (size_t)(RN_PACKED_BANKS * rn_packed_bank_words(&weights)), sizeof(uint32_t));
    RnDevice *device = rn_cpu_open(table, 2, RN_PRECISION_FLOAT32);
    *scorer = (RnScorer){.device = device};
    device->packed->multiply(device,
                             &(RnPackedProduct){&weights, ROWS, x, .epilogue.bias = bias, .y = y, .digests = digests});
    const RnTensor logits = {RN_F32, device, NULL, ROWS, {1, {CLASSES}}, y, .digests = digests};
    return rn_scorer_add_offsets(scorer, offsets, CLASSES, &err) &&
           rn_scorer_read(scorer, &logits, request, scores, &err);
}

static void close_scorer(RnScorer *scorer) {
    RnDevice *device = scorer->device;
    rn_scorer_free(scorer);
    rn_device_close(device);
}

static double exact_score(int label) {
    double sum = 0;
    for (int c = 0; c < CLASSES; c++)
        sum += exp((double)bias[c] - bias[label]);
    return offsets[label] - log(sum);
}

static int rank_of(int label) {
    int rank = 0;
    for (int c = 0; c < CLASSES; c++) {
        const float other = bias[c] + offsets[c], own = bias[label] + offsets[label];
        rank += other > own || (other == own && c < label);
    }
    return rank;
}

static void assert_right_scores(void) {
    const int32_t column = CLASSES - 1, picks[ROWS] = {3, 200};
    for (size_t table = 0; rn_cpu_table(table); table++) {
        RnScorer scorer;
        RnScores scores;
        assert_ok(score(rn_cpu_table(table), &scorer, (RnScoreRequest){BEST, &column, true, picks, 0}, &scores), err);
        for (int i = 0; i < ROWS * BEST; i++) {
            assert_int_equal(rank_of(scores.best_labels[i]), i % BEST);
            assert_near(scores.best_scores[i], exact_score(scores.best_labels[i]), 1e-5);
        }
        for (int r = 0; r < ROWS; r++) {
            assert_near(scores.column[r], exact_score(column), 1e-5);
            assert_near(scores.picked[r], exact_score(picks[r]), 1e-5);
            assert_near(scores.all[r * CLASSES + 150], exact_score(150), 1e-5);
        }
        close_scorer(&scorer);
    }
}

static void equal_logits_rank_by_their_labels(void **state) {
    (void)state;
    bias[5] = bias[6] = bias[130] = bias[CLASSES - 2] = 31;
    assert_right_scores();
}

static void offsets_hide_the_likeliest_and_lift_the_unlikeliest(void **state) {
    (void)state;
    bias[10] = 35;
    offsets[10] = -INFINITY;
    for (int c = 4 * RN_DIGEST_COLUMNS; c < CLASSES; c++)
        bias[c] = 0;
    offsets[300] = 40;
    assert_right_scores();
}

static void a_whole_digest_may_be_impossible(void **state) {
    (void)state;
    for (int c = RN_DIGEST_COLUMNS; c < 2 * RN_DIGEST_COLUMNS; c++)
        bias[c] = -INFINITY;
    assert_right_scores();
}

static void assert_refused(void) {
    for (size_t table = 0; rn_cpu_table(table); table++) {
        RnScorer scorer;
        assert_fails(score(rn_cpu_table(table), &scorer, (RnScoreRequest){0}, &(RnScores){0}), err, "not finite");
        close_scorer(&scorer);
    }
}

static void logits_that_are_no_distribution_are_an_error(void **state) {
    (void)state;
    bias[250] = NAN;
    assert_refused();
    bias[250] = INFINITY;
    assert_refused();
    for (int c = 0; c < CLASSES; c++)
        bias[c] = -INFINITY;
    assert_refused();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(equal_logits_rank_by_their_labels, set_up),
        cmocka_unit_test_setup(offsets_hide_the_likeliest_and_lift_the_unlikeliest, set_up),
        cmocka_unit_test_setup(a_whole_digest_may_be_impossible, set_up),
        cmocka_unit_test_setup(logits_that_are_no_distribution_are_an_error, set_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
