#include "support/test.h"

#include "search/methods/ctc_prefix.h"
#include "search/scorer.h"

enum { LABELS = 400, FRAMES = 3 * LABELS, CLASSES = 5, BLANK = CLASSES - 1, STATES = 2 * LABELS + 1 };

/* The textbook recursion over all frames and states. */
static double full_sum(const float *scores, const int32_t *labels) {
    double alpha[STATES];
    for (int state = 0; state < STATES; state++)
        alpha[state] = state == 0 ? 0 : -INFINITY;
    for (int frame = 0; frame < FRAMES; frame++) {
        for (int state = STATES - 1; state >= 0; state--) {
            double sum = state > 0 ? rn_log_add(alpha[state], alpha[state - 1]) : alpha[state];
            if (state % 2 && state > 1 && labels[state / 2] != labels[state / 2 - 1])
                sum = rn_log_add(sum, alpha[state - 2]);
            alpha[state] = sum + scores[frame * CLASSES + (state % 2 ? labels[state / 2] : BLANK)];
        }
    }
    return rn_log_add(alpha[STATES - 1], alpha[STATES - 2]);
}

static void a_long_recording_is_scored_exactly_from_a_few_frames_a_step(void **state) {
    (void)state;
    static float scores[FRAMES * CLASSES];
    static RnCtcPaths scratch[FRAMES + 1];
    int32_t labels[LABELS];
    uint64_t random = 1;
    for (int i = 0; i < LABELS; i++)
        labels[i] = (int32_t)(rn_test_next_random(&random) % BLANK);
    for (int i = 0; i < FRAMES * CLASSES; i++) {
        const int frame = i / CLASSES, spoken = frame % 3 == 1 ? labels[frame / 3] : BLANK;
        scores[i] = logf(i % CLASSES == spoken ? 0.996F : 0.001F);
    }
    const RnCtcFrames frames = {scores, CLASSES, FRAMES, BLANK};
    RnCtcPrefix prefix = rn_ctc_prefix_empty(&frames, scratch, rn_test_arena());
    for (int i = 0; i < LABELS; i++) {
        double continuations = rn_ctc_prefix_end(&frames, &prefix);
        for (int32_t label = 0; label < BLANK; label++)
            continuations = rn_log_add(continuations, rn_ctc_prefix_peek(&frames, &prefix, label));
        assert_near(continuations, prefix.score, 1e-4);
        prefix = rn_ctc_prefix_extend(&frames, &prefix, labels[i], scratch, rn_test_arena());
        assert_in_range(prefix.end - prefix.begin, 1, FRAMES / 10);
    }
    assert_near(rn_ctc_prefix_end(&frames, &prefix), full_sum(scores, labels), 1e-6);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_long_recording_is_scored_exactly_from_a_few_frames_a_step)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
