/* What the nodes without parameters give, and what bad configs get: the cases of tests/fixtures/nn/values.config. */
#include "support/network.h"

#include <math.h>

static RnError err;
static const RnValue *base;
static RnTestBatch batch;

static const RnValue *config_of(const RnValue *row) {
    RnValue *own = rn_test_merged(row, NULL);
    rn_value_remove(own, "gives");
    rn_value_remove(own, "says");
    if (!rn_value_get(own, "class"))
        return rn_test_merged(base, own);
    RnValue *config = rn_test_merged(base, NULL), *nodes = rn_value_dict(rn_test_arena());
    rn_value_set(rn_test_arena(), nodes, "output", own);
    rn_value_set(rn_test_arena(), config, "network", nodes);
    return config;
}

static void gives_what_was_worked_out_by_hand(void **state) {
    RnTestNetwork net = rn_test_network(config_of(*state));
    RnArray outputs[RN_TEST_MAX_SEQUENCES];
    rn_test_outputs(&net, batch.records, batch.count, "output", outputs);
    for (size_t i = 0; i < batch.count; i++) {
        const RnArray want = rn_test_array(rn_value_get(*state, "gives")->items[i], RN_F64), *got = &outputs[i];
        /* An empty list does not tell its items' shape. */
        assert_string_equal(rn_shape_text(got->shape, rn_array_count(&want) ? got->ndim : want.ndim).text,
                            rn_shape_text(want.shape, want.ndim).text);
        for (int64_t j = 0; j < rn_array_count(&want); j++)
            assert_near(rn_array_real(got, j), rn_array_real(&want, j), 1e-6 + 1e-6 * fabs(rn_array_real(&want, j)));
    }
    rn_test_network_free(&net);
}

static bool runs(const RnValue *config) {
    RnNetwork *network = rn_test_network_try(config, &err);
    if (!network)
        return false;
    rn_network_free(network);
    RnTestNetwork net = rn_test_network(config);
    rn_pass_begin(net.pass, batch.records, batch.count, &(RnPassMode){.training = true});
    const bool ok = rn_pass_output(net.pass, "output", &err) && rn_pass_losses(net.pass, 1, net.sums, net.counts, &err);
    rn_test_network_free(&net);
    return ok;
}

static void is_an_error_that_names_the_place(void **state) {
    const RnValue *says = rn_value_get(*state, "says");
    assert_false(runs(config_of(*state)));
    for (size_t i = 0; i < says->count; i++)
        assert_contains(err.message, says->items[i]->string);
}

int main(void) {
    const RnValue *fixture = rn_test_load("tests/fixtures/nn/values.config");
    base = rn_value_get(fixture, "base");
    batch = rn_test_batch(rn_value_get(base, "extern_data"), rn_value_get(fixture, "batch"));
    int failures = RN_TEST_EACH(rn_value_get(fixture, "cases"), gives_what_was_worked_out_by_hand);
    failures += RN_TEST_EACH(rn_value_get(fixture, "errors"), is_an_error_that_names_the_place);
    rn_test_batch_free(&batch);
    return failures != 0;
}
