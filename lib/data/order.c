/* seq_ordering: its spelling, and the orders that it stands for. */
#include "data/order.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/nearest.h"
#include "data/numpy_random.h"

enum { MAX_NUMBER = 100 * 1000 * 1000 };

static const struct {
    const char *name, *usage;
    RnOrderMethod method;
    bool takes_bins, takes_epochs;
} methods[] = {
    {"default", "", RN_ORDER_DEFAULT, false, false},
    {"default_every_n", ":N", RN_ORDER_EVERY_N, true, false},
    {"reverse", "", RN_ORDER_REVERSE, false, false},
    {"reversed", "", RN_ORDER_REVERSE, false, false},
    {"sorted", "", RN_ORDER_SORTED, false, false},
    {"sorted_reverse", "", RN_ORDER_SORTED_REVERSE, false, false},
    {"random", "[:EPOCHS]", RN_ORDER_RANDOM, false, true},
    {"random_sample", "[:EPOCHS]", RN_ORDER_RANDOM_SAMPLE, false, true},
    {"sort_bin_shuffle", "[:BINS or :.SIZE[:EPOCHS]]", RN_ORDER_BIN_SHUFFLE, true, true},
    {"sort_bin_shuffle_x2", "[:BINS or :.SIZE[:EPOCHS]]", RN_ORDER_BIN_SHUFFLE_X2, true, true},
    {"laplace", "[:BINS or :.SIZE[:EPOCHS]]", RN_ORDER_LAPLACE, true, true},
    {"random_dataset", "", RN_ORDER_RANDOM_DATASET, false, false},
    {"interleave", "", RN_ORDER_INTERLEAVE, false, false},
};

/* Steps over the prefix and a positive number, if they are there. */
static bool take_number(const char **text, const char *prefix, int64_t *number) {
    const size_t skipped = strlen(prefix);
    if (strncmp(*text, prefix, skipped) != 0 || (*text)[skipped] < '0' || (*text)[skipped] > '9')
        return false;
    char *end;
    const long long value = strtoll(*text + skipped, &end, 10);
    if (value < 1 || value > MAX_NUMBER)
        return false;
    *number = value;
    *text = end;
    return true;
}

static bool parse_method(RnOrdering *ordering, const char *text, RnError *err) {
    const size_t name_size = strcspn(text, ":");
    RnNearest nearest = {.wanted = text};
    for (size_t i = 0; i < RN_COUNT(methods); i++) {
        if (strlen(methods[i].name) != name_size || strncmp(text, methods[i].name, name_size) != 0) {
            rn_nearest_offer(&nearest, methods[i].name);
            continue;
        }
        const char *rest = text + name_size;
        ordering->method = methods[i].method;
        ordering->bins = ordering->bin_size = 0;
        ordering->epochs_per_seed = 1;
        if (methods[i].takes_bins && !take_number(&rest, ":", &ordering->bins) && methods[i].takes_epochs &&
            !take_number(&rest, ":.", &ordering->bin_size))
            ordering->bins = 2;
        if (methods[i].takes_epochs)
            take_number(&rest, ":", &ordering->epochs_per_seed);
        if (*rest || (ordering->method == RN_ORDER_EVERY_N && ordering->bins == 0))
            return rn_fail(err, "seq_ordering is \"%s\", expected %s%s%s", text, methods[i].name, methods[i].usage,
                           *methods[i].usage ? " with numbers from 1 to 100000000" : "");
        return true;
    }
    return rn_fail_unknown(err, "seq_ordering", &nearest);
}

bool rn_ordering_prepare(RnOrdering *ordering, RnError *err) {
    ordering->partition_epoch = RN_MAX(ordering->partition_epoch, 1);
    ordering->repeat_epoch = RN_MAX(ordering->repeat_epoch, 1);
    ordering->shard_count = RN_MAX(ordering->shard_count, 1);
    if (ordering->partition_epoch > 1 && ordering->repeat_epoch > 1)
        return rn_fail(err, "partition_epoch and repeat_epoch are both above 1, expected at most one of them");
    if (ordering->shard_index >= ordering->shard_count)
        return rn_fail(err, "_shard_index is %" PRId64 ", expected less than _num_shards, %" PRId64,
                       ordering->shard_index, ordering->shard_count);
    return parse_method(ordering, ordering->seq_ordering ? ordering->seq_ordering : "default", err) &&
           rn_order_check_epoch_wise_filter(ordering->epoch_wise_filter, err);
}

static int64_t seed_every(const RnOrdering *ordering, int64_t epoch, int64_t full_epochs) {
    if (ordering->fixed_random_seed >= 0)
        return ordering->fixed_random_seed;
    return (epoch - 1) / ordering->partition_epoch / full_epochs + 1 + ordering->random_seed_offset;
}

int64_t rn_ordering_seed(const RnOrdering *ordering, int64_t epoch) {
    return seed_every(ordering, epoch, 1);
}

bool rn_order_resize(RnSeqOrder *order, size_t count, RnError *err) {
    int64_t *items = rn_try_realloc(order->items, RN_MAX(count, 1), sizeof *items, err);
    if (items)
        *order = (RnSeqOrder){items, count};
    return items != NULL;
}

static void merge_sort(int64_t *items, int64_t *spare, size_t count, const double *lengths, double sign) {
    if (count < 2)
        return;
    const size_t half = count / 2;
    merge_sort(items, spare, half, lengths, sign);
    merge_sort(items + half, spare, count - half, lengths, sign);
    memcpy(spare, items, half * sizeof *items);
    for (size_t left = 0, right = half, out = 0; left < half; out++) {
        const bool right_first = right < count && sign * lengths[items[right]] < sign * lengths[spare[left]];
        items[out] = right_first ? items[right++] : spare[left++];
    }
}

bool rn_order_sort(int64_t *items, size_t count, const double *lengths, bool descending, RnError *err) {
    int64_t *spare = rn_try_alloc(count / 2 + 1, sizeof *spare, err);
    if (!spare)
        return false;
    merge_sort(items, spare, count, lengths, descending ? -1 : 1);
    free(spare);
    return true;
}

static size_t count_bins(const RnOrdering *ordering, size_t count) {
    return ordering->bins > 0 ? (size_t)ordering->bins : RN_MAX(count / (size_t)ordering->bin_size, 2);
}

/* Bins of a shuffled order are sorted up and down in turn. */
static bool sort_laplace(RnSeqOrder *order, size_t bins, const double *lengths, RnError *err) {
    for (size_t bin = 0; bin < bins; bin++) {
        const size_t begin = bin * order->count / bins, end = (bin + 1) * order->count / bins;
        if (end - begin > 1 && !rn_order_sort(order->items + begin, end - begin, lengths, bin % 2 == 1, err))
            return false;
    }
    return true;
}

/* Bins of a sorted order are shuffled, and perhaps their contents too. */
static bool shuffle_bins(RnSeqOrder *order, size_t bins, bool contents_too, RnNumpyRandom *random, RnError *err) {
    RnSeqOrder bin_order = {0}, result = {0};
    const bool ok = rn_order_resize(&bin_order, bins, err) && rn_order_resize(&result, order->count, err);
    if (ok) {
        rn_numpy_random_permutation(random, bin_order.items, bins);
        int64_t *out = result.items;
        for (size_t i = 0; i < bins; i++) {
            const size_t bin = (size_t)bin_order.items[i], begin = bin * order->count / bins;
            const size_t size = (bin + 1) * order->count / bins - begin;
            memcpy(out, order->items + begin, size * sizeof *out);
            if (contents_too)
                rn_numpy_random_shuffle(random, out, size);
            out += size;
        }
        memcpy(order->items, result.items, order->count * sizeof *out);
    }
    free(bin_order.items);
    free(result.items);
    return ok;
}

static bool arrange_randomly(const RnOrdering *ordering, RnOrderSource *source, int64_t epoch, RnSeqOrder *order,
                             RnError *err) {
    const int64_t seed = seed_every(ordering, epoch, ordering->epochs_per_seed);
    if (seed < 0 || seed > UINT32_MAX)
        return rn_fail(err, "the random seed is %" PRId64 ", expected 0 to %" PRIu32, seed, UINT32_MAX);
    RnNumpyRandom random;
    rn_numpy_random_seed(&random, (uint32_t)seed);
    if (ordering->method == RN_ORDER_RANDOM_SAMPLE) {
        for (size_t i = 0; i < order->count; i++)
            order->items[i] = rn_numpy_random_randint(&random, 0, (int64_t)order->count);
        return true;
    }
    rn_numpy_random_shuffle(&random, order->items, order->count);
    if (ordering->method == RN_ORDER_RANDOM)
        return true;
    if (!rn_order_source_measure(source, ordering, err))
        return false;
    const size_t bins = count_bins(ordering, order->count);
    if (ordering->method == RN_ORDER_LAPLACE)
        return sort_laplace(order, bins, source->lengths, err);
    return rn_order_sort(order->items, order->count, source->lengths, false, err) &&
           shuffle_bins(order, bins, ordering->method == RN_ORDER_BIN_SHUFFLE_X2, &random, err);
}

/* Changes 0, 1, 2, ... into the method's order. */
static bool arrange(const RnOrdering *ordering, RnOrderSource *source, int64_t epoch, RnSeqOrder *order, RnError *err) {
    const size_t stride = (size_t)ordering->bins;
    switch (ordering->method) {
    case RN_ORDER_DEFAULT:
        return true;
    case RN_ORDER_EVERY_N:
        order->count -= order->count % stride;
        for (size_t i = 0; i < order->count; i++)
            order->items[i] = (int64_t)(i / stride + i % stride * (order->count / stride));
        return true;
    case RN_ORDER_REVERSE:
        for (size_t i = 0; i < order->count; i++)
            order->items[i] = (int64_t)(order->count - 1 - i);
        return true;
    case RN_ORDER_SORTED:
    case RN_ORDER_SORTED_REVERSE:
        return (!source->length && !ordering->seq_order_seq_lens_file) ||
               (rn_order_source_measure(source, ordering, err) &&
                rn_order_sort(order->items, order->count, source->lengths, ordering->method != RN_ORDER_SORTED, err));
    case RN_ORDER_RANDOM_DATASET:
    case RN_ORDER_INTERLEAVE:
        return rn_fail(err, "seq_ordering \"%s\" is only for CombinedDataset", ordering->seq_ordering);
    default:
        return arrange_randomly(ordering, source, epoch, order, err);
    }
}

bool rn_order_make(const RnOrdering *ordering, RnOrderSource *source, int64_t epoch, RnSeqOrder *order, RnError *err) {
    if (!rn_order_resize(order, (size_t)source->tags.count, err))
        return false;
    for (size_t i = 0; i < order->count; i++)
        order->items[i] = (int64_t)i;
    return arrange(ordering, source, epoch, order, err) && rn_order_select(ordering, source, epoch, order, err);
}
